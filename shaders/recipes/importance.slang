// The queries to an ImportanceSampler. With ON_SPHERE, points outside the kernels are directions.

import recipes.evaluations;
import recipes.flow_query;
import recipes.user_code;
import tsnn.numerics;
import tsnn.random;
import tsnn.sampling.proposal;
import tsnn.sampling.sphere;

#include "recipes/proposal_shape.slang"

struct LogProbArguments
{
    Query query;
    Defence defence;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void logProb(uint3 thread: SV_DispatchThreadID, uniform LogProbArguments args)
{
    let first = beginThread(thread);
    var state = args.query.load(first);
#if ON_SPHERE
    readDirections(state, args.query.source, args.query.range.rowsFrom(first));
#endif
    Defended proposal = { args.query.model, args.defence };
    proposal.score(state);
    args.query.store(first, state);
}

struct DrawArguments
{
    Query query;
    Defence defence;
    UnitPoints points;

    /// Points in the target's units, with their log densities.
    State draw(uint first)
    {
        var state = query.load(first);
        for (uint i = 0; i < query.model.dimCount(); i++)
        {
            let words = points.coordinate(i, query.range.first + first);
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[i][lane] = toUnitInterval(words[lane]);
        }
        Defended proposal = { query.model, defence };
        proposal.draw(state);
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
        // A proposal that has diverged is no fault of the target's. Training reports it.
        if (!isFiniteBits(logDensity))
            logWeight = kLogZero;
        let end = query.result.columns;
        query.result.set(row, end - uint(Field.LogDensity), logDensity);
        query.result.set(row, end - uint(Field.LogWeight), logWeight);
        query.result.set(row, end - uint(Field.Sign), !TARGET_IS_LOG && value < 0 ? -1 : 1);
    }
}
#endif
