// A flow's passes for another library's autograd, which keeps the weights and their gradients. The log density
// itself comes from flow.slang.

import recipes.flow_query;
import tsnn.numerics;

/// A backward pass clips large gradients, as training wants. Multiplied by this, none is large. The caller
/// divides the results by it.
static const float kShrink = 1.0 / (1 << 20) / (1 << 20);

struct Pass
{
    /// A backward pass writes the gradients at the point and at the context, side by side, to its `result`.
    Query query;
    InputRows dPoints, dLogProbs;
    /// The two words that fix the draws.
    StructuredBuffer<uint> key;
    FlowTape tape;
    Accumulator gradients;

    DrawKey drawKey(uint first) { return { uint2(key[0], key[1]), first }; }

    /// A column of given gradients, shrunk, with zeros in the rows past the end.
    float[kLanes] slopes(InputRows given, uint first, uint column)
    {
        float values[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            values[lane] = first + lane < query.range.count ? kShrink * given.get(first + lane, column) : 0;
        return values;
    }
}

/// A row outside the bounds has no gradient.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void backwardOfLogProb(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var raw = args.query.load(first);
    var state = raw;
    model.record(state, args.tape.of(first));
    var factors = args.slopes(args.dLogProbs, first, 0);
    for (int lane = 0; lane < kLanes; lane++)
        factors[lane] = select(asuint(state.logDet[lane]) == 0xff800000u, 0.0, factors[lane]);
    state.point = model.pointGradient<true>(raw, state, factors, args.tape.of(first), args.gradients);
    args.query.store(first, state);
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void drawByKey(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    var state = args.query.load(first);
    args.query.model.draw(state, args.drawKey(first));
    args.query.store(first, state);
}

#if !FLOW_IS_MIXTURE
/// It makes the draws of `drawByKey` again.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void backwardOfDraws(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var raw = args.query.load(first);
    var state = raw;
    model.drawThroughLayers(state, args.drawKey(first));
    var gradient = State.begin();
    for (uint i = 0; i < model.dimCount(); i++)
        gradient.point.at[i] = args.slopes(args.dPoints, first, i);
    gradient.logDet = args.slopes(args.dLogProbs, first, 0);
    float losses[kLanes] = {};
    model.backwardOfDraws(state, gradient, losses, args.gradients);
    model.backwardOfContext(raw, gradient);
    args.query.store(first, gradient);
}
#endif
