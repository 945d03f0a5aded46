// The optimiser's entry points, which every recipe shares. OPTIMIZER_RULE names the rule.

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
    CellStep<OPTIMIZER_RULE> step = { args.dense, sparse.gradients, args.settings, args.step, skip };
    visitTouchedCells(sparse.gradients, sparse.tables, sparse.tableCount, sparse.itemsPerTable,
                      (first - args.dense.count) / kLanes, step);
}

struct PublishArguments
{
    Averaging averaging;
    StructuredBuffer<float2> values;
    StructuredBuffer<float2> average;
    ByteAddressBuffer cellStates;
    RWStructuredBuffer<float2> publishedValues;
    RWByteAddressBuffer publishedHalves;
    uint densePairs;
    uint pairs;
    uint step;
    /// The launch's first pair.
    uint first;
}

/// Writes the averaged weights as they are after `step`, in the form that a network reads.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void publish(uint3 thread: SV_DispatchThreadID, uniform PublishArguments args)
{
    let first = args.first + beginThread(thread);
    for (uint i = first; i < min(first + kLanes, args.pairs); i++)
    {
        var pair = args.average[i];
        if (i < args.densePairs)
        {
            storeHalfCopy(args.publishedHalves, 2 * i, pair.x);
            storeHalfCopy(args.publishedHalves, 2 * i + 1, pair.y);
        }
        else
        {
            let lastStep = args.cellStates.Load((i - args.densePairs) * kCellBytes + 28);
            pair = args.values[i] + args.averaging.kept(lastStep, args.step) * (pair - args.values[i]);
            storeHalfPair(args.publishedHalves, i, pair);
        }
        args.publishedValues[i] = pair;
    }
}
