// Runs one member's summary network, whose shape the SUMMARY_* macros give.

import tsnn.posteriors.summary;

struct SummaryArguments
{
    Weights weights;
    /// Where the first member's summary network begins among the weights.
    uint offset;
    uint member;
    RowRange range;
    InputRows data;
    OutputRows features;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void summarizeData(uint3 thread: SV_DispatchThreadID, uniform SummaryArguments args)
{
    let first = beginThread(thread);
    SummaryNetwork<SUMMARY_WIDTH, SUMMARY_DEPTH, SUMMARY_FEATURES> network = { args.weights, args.offset, args.data };
    Tile<SUMMARY_WIDTH> sums[SUMMARY_DEPTH];
    args.features.store(args.range, first, network.later(args.member).forward(args.range.rowsFrom(first), sums));
}
