// Reduces each block of a table of evaluations to a few sums, which are all that the host needs.

import recipes.evaluations;
import tsnn.numerics;

struct SummarizeArguments
{
    InputRows evaluations;
    uint blocks;
    uint blockRows;
    /// The power that the weights are raised to before they are summed.
    float power;
    /// For each block, the fields of `Blocks` in tsnn_lab/recipes/importance/_evaluator.py.
    OutputRows sums;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void summarize(uint3 thread: SV_DispatchThreadID, uniform SummarizeArguments args)
{
    let first = beginThread(thread);
    for (uint block = first; block < min(first + kLanes, args.blocks); block++)
    {
        let start = block * args.blockRows;
        float largest = kLogZero;
        for (uint row = start; row < start + args.blockRows; row++)
        {
            let logWeight = fieldOf(args.evaluations, row, Field.LogWeight);
            largest = isFiniteBits(logWeight) && isFiniteBits(largest) ? max(largest, logWeight) : quietNaN();
        }
        var sums = float4(0);
        for (uint row = start; row < start + args.blockRows; row++)
        {
            let logWeight = fieldOf(args.evaluations, row, Field.LogWeight);
            let weight = select(logWeight > kLogZero, exp(args.power * (logWeight - largest)), 0.0);
            let density = exp(min(fieldOf(args.evaluations, row, Field.LogDensity), 70));
            sums += weight * float4(fieldOf(args.evaluations, row, Field.Sign), 1, weight, weight * density);
        }
        args.sums.set(block, 0, largest);
        for (int i = 0; i < 4; i++)
            args.sums.set(block, 1 + i, sums[i]);
    }
}
