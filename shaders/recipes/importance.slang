// The entry points of ImportanceSampler. With ON_SPHERE, points outside the kernels are directions.

import recipes.evaluations;
import recipes.flow_query;
import recipes.user_code;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.random;
import tsnn.sampling.proposal;
import tsnn.sampling.sphere;

typealias Mixture = Proposal<FLOW_SIZE, Flow>;

/// Rows that share a context and a normalisation.
static const uint kBlockRows = 32;
/// Limits on one sample's pull, and on the ratio of the target to the flow in the variance loss.
static const float kLargestPull = 8;
static const float kLargestRatio = 8;

void readPoints(inout State state, uint dims, InputRows source, uint rows[kLanes])
{
#if ON_SPHERE
    for (int lane = 0; lane < kLanes; lane++)
    {
        let place = placeOf(float3(source.get(rows[lane], 0), source.get(rows[lane], 1), source.get(rows[lane], 2)));
        state.point.at[0][lane] = place.x;
        state.point.at[1][lane] = place.y;
    }
#else
    Model.read(state, 0, dims, source, rows);
#endif
}

struct LogProbArguments
{
    Query query;
    float defensive;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void logProb(uint3 thread: SV_DispatchThreadID, uniform LogProbArguments args)
{
    let first = beginThread(thread);
    let model = args.query.model;
    var state = args.query.load(first);
#if ON_SPHERE
    readPoints(state, model.dims, args.query.source, args.query.range.rowsFrom(first));
#endif
    model.mapCoordinates(state);
    Mixture mixture = { model, args.defensive };
    mixture.addLogDensity(state);
    args.query.store(first, state);
}

struct DrawArguments
{
    Query query;
    float defensive;
    UnitPoints points;

    /// Points in the target's units, with their log densities.
    State draw(uint first)
    {
        var state = query.load(first);
        Mixture mixture = { query.model, defensive };
        mixture.draw(state, points, query.range.first + first);
        mixture.addLogDensity(state);
        query.model.unmapCoordinates(state);
#if ON_SPHERE
        for (int lane = 0; lane < kLanes; lane++)
        {
            let direction = directionAt(float2(state.point.at[0][lane], state.point.at[1][lane]));
            [ForceUnroll]
            for (int i = 0; i < 3; i++)
                state.point.at[i][lane] = direction[i];
        }
#endif
        return state;
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void draw(uint3 thread: SV_DispatchThreadID, uniform DrawArguments args)
{
    let first = beginThread(thread);
    args.query.store(first, args.draw(first));
}

#if defined(TARGET_FUNCTION)
/// Draws, evaluates the user's target, and writes a table of evaluations as the result. A value that
/// is not finite gives a log weight of NaN.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void drawAndEvaluate(uint3 thread: SV_DispatchThreadID, uniform DrawArguments args)
{
    let first = beginThread(thread);
    let state = args.draw(first);
    let query = args.query;
    for (uint row = first; row < min(first + kLanes, query.range.count); row++)
    {
        float given[TARGET_COLUMNS + TARGET_CONTEXT];
        for (int i = 0; i < TARGET_COLUMNS; i++)
        {
            given[i] = state.point.at[i][row - first];
            query.result.set(row, i, given[i]);
        }
        for (int i = 0; i < TARGET_CONTEXT; i++)
        {
            given[TARGET_COLUMNS + i] = query.context.get((row + query.range.first % query.contextRepeat) / query.contextRepeat, i);
            query.result.set(row, TARGET_COLUMNS + i, given[TARGET_COLUMNS + i]);
        }
        let value = TARGET_FUNCTION.run(given)[0];
        let logDensity = state.logDet[row - first];
        var logWeight = (TARGET_IS_LOG ? value : log(abs(value))) - logDensity;
        if (!isFiniteBits(value))
            logWeight = quietNaN();
        if (TARGET_IS_LOG ? asuint(value) == 0xff800000u || (isFiniteBits(value) && value < kLogZero) : (asuint(value) & 0x7f800000u) == 0)
            logWeight = kLogZero;
        let end = query.result.columns;
        query.result.set(row, end - uint(Field.LogDensity), logDensity);
        query.result.set(row, end - uint(Field.LogWeight), logWeight);
        query.result.set(row, end - uint(Field.Sign), !TARGET_IS_LOG && value < 0 ? -1 : 1);
    }
}

struct EvaluateArguments
{
    RowRange range;
    /// The point, then the context.
    InputRows source;
    OutputRows result;
}

/// The user's target at given points.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void evaluate(uint3 thread: SV_DispatchThreadID, uniform EvaluateArguments args)
{
    let first = beginThread(thread);
    for (uint row = first; row < min(first + kLanes, args.range.count); row++)
    {
        float given[TARGET_COLUMNS + TARGET_CONTEXT];
        for (int i = 0; i < TARGET_COLUMNS + TARGET_CONTEXT; i++)
            given[i] = args.source.get(row, i);
        args.result.set(row, 0, TARGET_FUNCTION.run(given)[0]);
    }
}
#endif

/// What turns a block's log weights into weights with a mean near 1.
struct Normaliser
{
    /// Below 1, it tempers weights that are too uneven to learn from. Zero marks plain samples of the target.
    float power;
    float logScale;
    /// Zero for a block with nothing to teach.
    float worth;

    float weight(float logWeight)
    {
        return select(logWeight > kLogZero, exp(min(power * logWeight - logScale, 40)), 0.0);
    }
}

struct TrainArguments
{
    Model model;
    TrainingStep step;
    FlowTape tape;
    InputRows evaluations;
    /// Draws blocks in proportion to the sum of 1 + weight over their rows.
    TrainingRows blocks;
    StructuredBuffer<Normaliser> normalisers;
    /// 0 for the KL divergence, 1 for the chi-squared divergence.
    float chiSquared;

    /// A row of each block, in proportion to 1 + weight.
    uint[kLanes] drawRows(uint chosen[kLanes], uint first)
    {
        uint rows[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let normaliser = normalisers[chosen[lane]];
            float sizes[kBlockRows];
            for (int i = 0; i < kBlockRows; i++)
                sizes[i] = fieldOf(evaluations, chosen[lane] * kBlockRows + i, Field.LogWeight);
            for (int i = 0; i < kBlockRows; i++)
                sizes[i] = 1 + normaliser.weight(sizes[i]);
            for (int i = 1; i < kBlockRows; i++)
                sizes[i] += sizes[i - 1];
            let mark = toUnitInterval(step.words(first + lane, 1).w) * sizes[kBlockRows - 1];
            rows[lane] = chosen[lane] * kBlockRows;
            for (int i = 0; i < kBlockRows - 1; i++)
                rows[lane] += uint(sizes[i] < mark);
        }
        return rows;
    }
}

/// For the target p, the flow q and the density r that drew a point, the KL divergence's gradient
/// is the mean of -(p - q) / r times that of log q. The q in it adds nothing on average, but takes
/// the noise away as the flow comes close, and keeps it from growing spikes on reused points.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    let chosen = args.blocks.draw(args.step, first);
    let rows = args.drawRows(chosen, first);

    var state = Model.begin();
    readPoints(state, model.dims, args.evaluations, rows);
    for (uint i = 0; i < model.contextDims; i++)
        for (int lane = 0; lane < kLanes; lane++)
            state.point.at[model.dims + i][lane] = args.evaluations.get(rows[lane], model.dims + ON_SPHERE + i);
    model.mapContext(state);
    model.mapCoordinates(state);
    model.flow.record(state, args.tape, first);
    var scored = state;
    model.addLogPrior(scored);

    var pulls = args.step.mask(first);
    float losses[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let normaliser = args.normalisers[chosen[lane]];
        let p = normaliser.weight(fieldOf(args.evaluations, rows[lane], Field.LogWeight));
        let logQ = min(scored.logDet[lane] - fieldOf(args.evaluations, rows[lane], Field.LogDensity), 40);
        let q = exp(logQ);
        let share = pulls[lane] * normaliser.worth * 2 / (1 + p);
        let emphasis = lerp(1, min(p / max(q, 1e-30), kLargestRatio), args.chiSquared);
        let plain = normaliser.power == 0;
        losses[lane] = select(plain, 0.0, share * (p * (log(max(p, 1e-30)) - logQ) - p + min(q, kLargestPull * (1 + p))));
        pulls[lane] = select(plain, pulls[lane], clamp(share * (p * emphasis - q), -kLargestPull, 2 * kLargestRatio));
    }
    let checks = model.learn(state, pulls, args.tape, first, args.step.gradients);
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] = select(isFiniteBits(checks[lane]), losses[lane], quietNaN());
    args.step.addLosses(losses);
}
