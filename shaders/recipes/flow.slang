// The entry points of SplineFlow.

import recipes.flow_query;
import tsnn.flows.marginal;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.random;

struct TrainArguments
{
    Model model;
    TrainingStep step;
    FlowTape tape;
    TrainingRows table;
    /// The coordinates, then the context.
    InputRows points;
}

/// Draws a batch, and adds up its negative log-likelihood and the gradient of that.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    expectElements(model.marginals, 0, model.dims + model.contextDims);
    expectElements(model.flow.wires, 0, model.flow.layers * (model.dims + model.flow.slots));
    var state = Model.begin();
    Model.read(state, 0, model.dims + model.contextDims, args.points, args.table.draw(args.step, first));
    model.flow.expectLayer(0);
    for (uint i = 0; i < model.dims; i++)
    {
        let marginal = model.marginals[i];
        if (marginal.jitter == 0)
            continue;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let draw = toUnitInterval(args.step.words(first + lane, 1 + i).w);
            state.point.at[i][lane] = marginal.jittered(state.point.at[i][lane], draw);
        }
    }
    model.mapContext(state);
    model.mapCoordinates(state);
    model.flow.record(state, args.tape, first);
    args.step.addLosses(model.learn(state, args.step.mask(first), args.tape, first, args.step.gradients));
}

struct LogProbArguments
{
    Query query;
}

/// Log densities, and the latent points as the result.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void logProb(uint3 thread: SV_DispatchThreadID, uniform LogProbArguments args)
{
    let first = beginThread(thread);
    var state = args.query.load(first);
    args.query.model.mapCoordinates(state);
    args.query.model.flow.toLatent(state);
    args.query.model.addLogPrior(state);
    args.query.rescaleUniform(state, 0.5 / kSplineBound, 0.5);
    args.query.store(first, state);
}

struct DrawArguments
{
    Query query;
    uint2 key;
    /// How many layers to undo, from the last. One more than there are also undoes the marginal maps.
    uint stages;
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
    if (args.query.source.columns == 0)
        model.drawLatent(state, args.key, args.query.range.first + first);
    else
        args.query.rescaleUniform(state, 2 * kSplineBound, -kSplineBound);
    model.addLogPrior(state);
    model.flow.fromLatent(state, min(args.stages, model.flow.layers));
    if (args.stages > model.flow.layers)
        model.unmapCoordinates(state);
    else
        args.query.rescaleUniform(state, 0.5 / kSplineBound, 0.5);
    args.query.store(first, state);
}

struct GradientArguments
{
    Query query;
    FlowTape tape;
    /// Never added to.
    Accumulator gradients;
}

/// The gradient of the log density as the result. It is zero outside the bounds.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void gradient(uint3 thread: SV_DispatchThreadID, uniform GradientArguments args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var state = args.query.load(first);
    let raw = state.point;
    model.mapCoordinates(state);
    model.flow.record(state, args.tape, first);
    float ones[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        ones[lane] = 1;
    var slopes = model.latentGradient(state, ones);
    model.flow.backward<false>(state, slopes, args.tape, first, args.gradients);
    for (uint i = 0; i < model.dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
        {
            let slope = marginalGradient(model.marginals[i], raw.at[i][lane], slopes.point.at[i][lane]);
            slopes.point.at[i][lane] = select(isFiniteBits(state.logDet[lane]), slope, max(state.logDet[lane], 0));
        }
    args.query.store(first, slopes);
}
