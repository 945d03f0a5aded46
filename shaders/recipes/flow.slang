// The entry points of SplineFlow. The FLOW_* macros give its shape.

import tsnn.flows.coupling;
import tsnn.flows.marginal;
import tsnn.flows.rational_quadratic;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.random;
import tsnn.rows;

typealias Flow = CouplingFlow<FLOW_MAX_DIMS, FLOW_MAX_KEPT, FLOW_WIDTH, FLOW_HEAD_SIZE,
                              FLOW_TRUNK, FLOW_ACTIVATION, FLOW_TRANSFORM>;
typealias State = FlowState<FLOW_MAX_DIMS>;

/// Beyond this many standard deviations a latent coordinate pulls on the weights as if its prior
/// had power-law tails. One wild row then cannot distort the bulk.
static const float kOutlierDistance = 10;

struct Density
{
    Flow flow;
    StructuredBuffer<Marginal> marginals;

    /// Reads a row of `points` for each lane, and takes it through the marginal maps.
    /// A row with a NaN or an infinity gets a NaN log determinant.
    State load(InputRows points, uint rows[kLanes])
    {
        State state;
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] = 0;
        for (uint i = 0; i < flow.dims; i++)
        {
            float values[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
                values[lane] = points.get(rows[lane], i);
            let marginal = marginals[i];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let mapped = marginal.forward(values[lane]);
                state.point.at[i][lane] = mapped.value;
                state.logDet[lane] += select(isFiniteBits(values[lane]), mapped.logSlope, quietNaN());
            }
        }
        return state;
    }

    /// The log density of the prior, less its constant.
    float[kLanes] logPrior(State latent)
    {
        float result[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            result[lane] = 0;
        for (uint i = 0; i < flow.dims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                result[lane] -= 0.5 * latent.point.at[i][lane] * latent.point.at[i][lane];
        return result;
    }
}

struct TrainArguments
{
    Density density;
    TrainingStep step;
    FlowTape tape;
    InputRows points;
    uint rows;
}

/// Draws a batch, and adds up its negative log-likelihood and the gradient of that.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let flow = args.density.flow;
    uint rows[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        rows[lane] = args.step.drawRow(first + lane, args.rows);
    var state = args.density.load(args.points, rows);
    flow.record(state, args.tape, first);

    float losses[kLanes], farthest[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        losses[lane] = -state.logDet[lane];
        farthest[lane] = 1;
    }
    for (uint i = 0; i < flow.dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
        {
            let square = state.point.at[i][lane] * state.point.at[i][lane];
            losses[lane] += 0.5 * square;
            farthest[lane] = max(square / (kOutlierDistance * kOutlierDistance), farthest[lane]);
        }

    State gradient;
    for (int lane = 0; lane < kLanes; lane++)
    {
        let weight = float(first + lane < args.step.batchSize) / farthest[lane];
        gradient.logDet[lane] = -weight;
        losses[lane] *= weight;
    }
    for (uint i = 0; i < flow.dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
            gradient.point.at[i][lane] = -gradient.logDet[lane] * state.point.at[i][lane];
    flow.backward(state, gradient, args.tape, first, args.step.gradients);

    // An overflow anywhere in the backward pass reaches the input's gradient.
    for (uint i = 0; i < flow.dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
            losses[lane] = select(isFiniteBits(gradient.point.at[i][lane]), losses[lane], quietNaN());
    args.step.addLosses(losses);
}

struct LogProbArguments
{
    Density density;
    RowRange range;
    InputRows points;
    OutputRows logProbs;
    float logConstant;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void logProb(uint3 thread: SV_DispatchThreadID, uniform LogProbArguments args)
{
    let first = beginThread(thread);
    uint rows[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        rows[lane] = args.range.clamped(first + lane);
    var state = args.density.load(args.points, rows);
    args.density.flow.toLatent(state);
    let logPrior = args.density.logPrior(state);
    for (int lane = 0; lane < kLanes; lane++)
        if (first + lane < args.range.count)
            args.logProbs.set(first + lane, 0, logPrior[lane] + state.logDet[lane] + args.logConstant);
}

struct SampleArguments
{
    Density density;
    RowRange range;
    OutputRows points;
    OutputRows logProbs;
    float logConstant;
    uint2 key;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void draw(uint3 thread: SV_DispatchThreadID, uniform SampleArguments args)
{
    let first = beginThread(thread);
    let dims = args.density.flow.dims;
    State state;
    for (int lane = 0; lane < kLanes; lane++)
        state.logDet[lane] = 0;
    for (uint i = 0; i < dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
        {
            let words = randomWords(args.key, args.range.first + first + lane, i);
            state.point.at[i][lane] = toNormal(words.z, words.w);
        }
    let logPrior = args.density.logPrior(state);
    args.density.flow.fromLatent(state);

    for (uint i = 0; i < dims; i++)
    {
        let marginal = args.density.marginals[i];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let mapped = marginal.inverse(state.point.at[i][lane]);
            state.point.at[i][lane] = mapped.value;
            state.logDet[lane] += mapped.logSlope;
        }
    }
    for (int lane = 0; lane < kLanes && first + lane < args.range.count; lane++)
    {
        for (uint i = 0; i < dims; i++)
            args.points.set(first + lane, i, state.point.at[i][lane]);
        args.logProbs.set(first + lane, 0, logPrior[lane] + state.logDet[lane] + args.logConstant);
    }
}
