// What a training kernel hands to the optimiser's launch.

import tsnn.backend;
import tsnn.random;

struct TrainingStep
{
    /// Sums over the batch, not means: the optimiser divides.
    Accumulator gradients;
    /// A ring of the recent steps' summed losses. The optimiser skips a step whose sum is not finite.
    Accumulator losses;
    uint lossSlot;
    uint2 key;
    uint index;
    uint batchSize;

    /// Which of `rows` rows is this step's sample number `sample`.
    uint drawRow(uint sample, uint rows) { return randomWords(key, sample, index).w % rows; }

    /// Every thread calls this once, with zeros for masked samples.
    void addLosses(float sampleLosses[kLanes])
    {
        float sum = 0;
        for (int lane = 0; lane < kLanes; lane++)
            sum += sampleLosses[lane];
        addOverGroup(losses, lossSlot, sum);
    }
}
