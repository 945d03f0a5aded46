// One training step: its batch, and what it hands to the optimiser's launch.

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

    /// Random words for one sample of this step. Different `uses` are independent.
    uint4 words(uint sample, uint use) { return randomWords(uint2(key.x + use, key.y), sample, index); }

    /// 1 for each lane from `first` that is in the batch, and 0 for those past its end.
    float[kLanes] mask(uint first)
    {
        float inBatch[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            inBatch[lane] = float(first + lane < batchSize);
        return inBatch;
    }

    /// Every thread calls this once, with zeros for masked samples.
    void addLosses(float sampleLosses[kLanes])
    {
        float sum = 0;
        for (int lane = 0; lane < kLanes; lane++)
            sum += sampleLosses[lane];
        addOverGroup(losses, lossSlot, sum);
    }
}

enum RowOrder : uint
{
    /// Drawn with replacement, every row alike.
    Uniform,
    /// Drawn with replacement, by `thresholds`.
    Weighted,
    /// Each row is taken once, in order.
    Given,
}

/// How batches are taken from a table.
struct TrainingRows
{
    uint count;
    /// A `RowOrder`.
    uint order;
    /// For each row, the largest random word that picks it or an earlier one.
    StructuredBuffer<uint> thresholds;

    /// The rows of the step's samples from `first`.
    uint[kLanes] draw(TrainingStep step, uint first)
    {
        uint picks[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            picks[lane] = RowOrder(order) == RowOrder.Given ? first + lane : step.words(first + lane, 0).w;
        for (int lane = 0; lane < kLanes; lane++)
            picks[lane] = RowOrder(order) == RowOrder.Weighted ? pick(thresholds, count, picks[lane]) : picks[lane] % count;
        return picks;
    }
}
