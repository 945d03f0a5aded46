// One optimiser step: update, average, refresh the half-precision copy, clear the gradient.

import tsnn.backend;
import tsnn.numerics;
__exported import tsnn.optimizers.rules;

/// The largest finite half. Weights stay within it, so that every back end can hold them.
static const float kWeightLimit = 65504;

struct StepSettings
{
    RuleSettings rule;
    /// One over the batch size.
    float gradientScale;
    /// Each entry of the mean gradient is clipped to this.
    float gradientLimit;
    /// The share of a weight that is added to its gradient (an L2 penalty).
    float coupledDecay;
    /// The share of a weight, per unit of learning rate, that is taken off it directly.
    float decoupledDecay;
    /// How far the averaged weights move towards the new ones.
    float averageRate;

    /// A weight after the step. A gradient that is not finite counts as zero.
    float update<Rule : IUpdateRule>(float value, float gradientSum, float updates, inout Moments moments)
    {
        let mean = select(isFiniteBits(gradientSum), gradientSum, 0.0) * gradientScale;
        let gradient = clamp(mean, -gradientLimit, gradientLimit) + coupledDecay * value;
        let kept = max(1 - rule.learningRate * decoupledDecay, 0);
        return clamp(kept * value - Rule.descent(rule, gradient, updates, moments), -kWeightLimit, kWeightLimit);
    }
}

/// Weights that every step changes, with the optimiser's state for them.
struct DenseState
{
    RWStructuredBuffer<float> values;
    RWByteAddressBuffer halves;
    RWStructuredBuffer<float> average;
    RWStructuredBuffer<float> firstMoments;
    RWStructuredBuffer<float> secondMoments;
    Accumulator gradients;
    /// A multiple of kLayerAlignment.
    uint count;

    /// Steps the weights from `first`, one a lane. With `skip` it only clears their gradient.
    void step<Rule : IUpdateRule>(uint first, StepSettings settings, float updates, bool skip)
    {
        let sums = gradients.take(first);
        if (skip)
            return;
        var next = load(values, first);
        var averaged = load(average, first);
        var firsts = load(firstMoments, first);
        var seconds = load(secondMoments, first);
        for (int lane = 0; lane < kLanes; lane++)
        {
            Moments moments = { firsts[lane], seconds[lane] };
            next[lane] = settings.update<Rule>(next[lane], sums[lane], updates, moments);
            averaged[lane] = next[lane] + (1 - settings.averageRate) * (averaged[lane] - next[lane]);
            firsts[lane] = moments.first;
            seconds[lane] = moments.second;
            storeHalfCopy(halves, first + lane, next[lane]);
        }
        store(values, first, next);
        store(average, first, averaged);
        store(firstMoments, first, firsts);
        store(secondMoments, first, seconds);
    }
}

float[kLanes] load(RWStructuredBuffer<float> buffer, uint first)
{
    float values[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        values[lane] = buffer[int(first) + lane];
    return values;
}

void store(RWStructuredBuffer<float> buffer, uint first, float values[kLanes])
{
    for (int lane = 0; lane < kLanes; lane++)
        buffer[int(first) + lane] = values[lane];
}
