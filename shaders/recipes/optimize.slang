// The optimiser's entry points, which every recipe shares. OPTIMIZER_RULE names the rule.

import recipes.user_code;
import tsnn.backend;
import tsnn.numerics;
import tsnn.optimizers.optimizer;
import tsnn.optimizers.sparse;

struct OptimizeArguments
{
    StepSettings settings;
    DenseState dense;
    SparseState sparse;
    Accumulator losses;
    uint lossSlot;
    /// Steps since the moments were zero, this one included.
    uint step;
}

/// The first threads step the dense weights, and the rest the cells.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void optimize(uint3 thread: SV_DispatchThreadID, uniform OptimizeArguments args)
{
    let first = beginThread(thread);
    let skip = !isFiniteBits(args.losses.total(args.lossSlot));
    if (first < args.dense.count)
    {
        args.dense.step<OPTIMIZER_RULE>(first, args.settings, args.step, skip);
        return;
    }
    let sparse = args.sparse;
    CellStep<OPTIMIZER_RULE> step = { args.dense, sparse, args.settings, args.step, skip };
    visitTouchedCells(sparse.gradients, sparse.tables, sparse.tableCount, sparse.itemsPerTable,
                      (first - args.dense.count) / kLanes, step);
}

struct PublishArguments
{
    Averaging averaging;
    RWStructuredBuffer<float> values;
    RWByteAddressBuffer cellStates;
    /// The rest are for an average.
    StructuredBuffer<float2> average;
    StructuredBuffer<uint> lastSteps;
    RWStructuredBuffer<float> publishedValues;
    RWByteAddressBuffer publishedHalves;
    uint densePairs;
    uint pairs;
    uint step;
    /// The launch's first pair.
    uint first;
}

/// Brings the cells in `values` up to date, and writes any average as it is after `step`, in the
/// form that a network reads.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void publish(uint3 thread: SV_DispatchThreadID, uniform PublishArguments args)
{
    let first = args.first + beginThread(thread);
    for (uint i = first; i < min(first + kLanes, args.pairs); i++)
    {
        var pair = float2(0);
        if (i >= args.densePairs)
        {
            pair = CellState.load(args.cellStates, i - args.densePairs).value(args.values, i);
            args.values[2 * i] = pair.x;
            args.values[2 * i + 1] = pair.y;
        }
        if (!args.averaging.isOn)
            continue;
        if (i >= args.densePairs)
        {
            pair += args.averaging.kept(args.lastSteps[i - args.densePairs], args.step) * (args.average[i] - pair);
            storeCell(args.publishedValues, args.publishedHalves, i, pair);
        }
        else
        {
            pair = args.average[i];
            storeHalfCopy(args.publishedHalves, 2 * i, pair.x);
            storeHalfCopy(args.publishedHalves, 2 * i + 1, pair.y);
        }
        args.publishedValues[2 * i] = pair.x;
        args.publishedValues[2 * i + 1] = pair.y;
    }
}
