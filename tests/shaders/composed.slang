// Two networks, with an activation between them, under `bwd_diff`.

import tsnn.nn.network;
import tsnn.rows;

/// An activation that the library does not know, and that is not zero at zero.
struct Wavy : IActivation
{
    [Differentiable]
    static float apply(float x) { return cos(x) + 0.5 * x; }
}

typealias First = Network<INPUTS, MIDDLE, FIRST_LAYERS>;
typealias Second = Network<MIDDLE, OUTPUTS, SECOND_LAYERS>;

[Differentiable]
Batch<OUTPUTS> composed(no_diff First first, no_diff Second second, Batch<INPUTS> x)
{
    return second.evaluate(activate<ACTIVATION, MIDDLE>(first.evaluate(x)));
}

struct Arguments
{
    First first;
    Second second;
    RowRange range;
    InputRows x;
    InputRows dy;
    OutputRows y;
    OutputRows dx;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void differentiate(uint3 thread: SV_DispatchThreadID, uniform Arguments args)
{
    let row = beginThread(thread);
    let x = args.x.gather<INPUTS>(args.range.rowsFrom(row));
    args.y.store(args.range, row, composed(args.first, args.second, x));
    var pair = diffPair(x);
    var dy = args.dy.gather<OUTPUTS>(args.range.rowsFrom(row));
    for (int i = 0; i < OUTPUTS; i++)
        for (int lane = 0; lane < kLanes; lane++)
            dy.at[i][lane] *= float(row + lane < args.range.count);
    bwd_diff(composed)(args.first, args.second, pair, dy);
    args.dx.store(args.range, row, pair.d);
}
