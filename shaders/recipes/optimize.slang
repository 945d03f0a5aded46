// The optimiser's entry point, which every recipe shares. OPTIMIZER_RULE names the rule.

import tsnn.backend;
import tsnn.numerics;
import tsnn.optimizers.optimizer;

struct OptimizeArguments
{
    StepSettings settings;
    DenseState dense;
    Accumulator losses;
    uint lossSlot;
    /// Steps since the moments were zero, this one included.
    float updates;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void optimize(uint3 thread: SV_DispatchThreadID, uniform OptimizeArguments args)
{
    let first = beginThread(thread);
    let skip = !isFiniteBits(args.losses.total(args.lossSlot));
    if (first < args.dense.count)
        args.dense.step<OPTIMIZER_RULE>(first, args.settings, args.updates, skip);
}
