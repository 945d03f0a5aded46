// The queries to a flow or a mixture.

import recipes.flow_query;
import tsnn.numerics;

struct LogProbArguments
{
    Query query;
}

/// Writes log densities. For a single flow, it also writes the latent points to `result`.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void logProb(uint3 thread: SV_DispatchThreadID, uniform LogProbArguments args)
{
    let first = beginThread(thread);
    var state = args.query.load(first);
    args.query.model.expectFirstWeights();
    args.query.model.score(state);
    args.query.store(first, state);
}

struct DrawArguments
{
    Query query;
    uint2 key;
    /// For a flow: the last layer to undo, or -1 to undo the marginal maps too.
    int stop;
}

/// Points and their log densities, from given or random latent points. Not named `sample`, which
/// crashes the compiler.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void draw(uint3 thread: SV_DispatchThreadID, uniform DrawArguments args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var state = args.query.load(first);
    DrawKey key = { args.key, args.query.range.first + first };
#if FLOW_IS_MIXTURE
    model.draw(state, key);
#else
    model.mapContext(state);
    if (args.query.source.columns == 0)
        model.drawLatent(state, key);
    else
        model.rescaleUniform<false>(state);
    model.addLogPrior(state);
    model.fromLatent(state, uint(max(args.stop, 0)));
    if (args.stop < 0)
        model.unmapCoordinates(state);
    else
        model.rescaleUniform<true>(state);
#endif
    args.query.store(first, state);
}

struct GradientArguments
{
    Query query;
    FlowTape tape;
    /// The backward pass requires an accumulator, but this kernel never adds to it.
    Accumulator gradients;
}

/// Writes the gradient of the log density to `result`. It is zero outside the bounds.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void gradient(uint3 thread: SV_DispatchThreadID, uniform GradientArguments args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var raw = args.query.load(first);
    var state = raw;
    model.record(state, args.tape.of(first));
    float ones[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        ones[lane] = 1;
    state.point = model.pointGradient<false>(raw, state, ones, args.tape.of(first), args.gradients);
    for (uint i = 0; i < model.dimCount(); i++)
        for (int lane = 0; lane < kLanes; lane++)
            state.point.at[i][lane] = select(isFiniteBits(state.logDet[lane]), state.point.at[i][lane], max(state.logDet[lane], 0));
    args.query.store(first, state);
}
