// One optimiser step: update, average, refresh the half-precision copy, clear the gradient.

import tsnn.backend;
import tsnn.numerics;
__exported import tsnn.optimizers.rules;

/// The largest finite half. Weights stay within it, so that every back end can hold them.
static const float kWeightLimit = 65504;

/// An exponential moving average of the weights. Early on it spans only the last ninth of the steps,
/// so that it forgets the start.
struct Averaging
{
    /// Minus the log of the decay, or zero for no average.
    float rate;

    property bool isOn { get { return rate > 0; } }

    /// The share of the average after step `from` that is left after step `to`.
    float kept(uint from, uint to)
    {
        let warm = 9 / rate;
        let early = log(clamp(float(from), 1e-3, warm) / clamp(float(to), 1e-3, warm));
        return exp(9 * early - rate * clamp(float(to) - warm, 0, float(to - from)));
    }
}

struct StepSettings
{
    RuleSettings rule;
    /// Turns a summed gradient into a mean: one over the batch size and the loss scale.
    float gradientScale;
    /// Each entry of the mean gradient is clipped to this.
    float gradientLimit;
    /// The share of a weight that is added to its gradient (an L2 penalty).
    float coupledDecay;
    /// The share of a weight, per unit of learning rate, that is taken off it directly.
    float decoupledDecay;
    Averaging averaging;

    /// A weight after the step. It decays towards `anchor`. A gradient that is not finite counts as zero.
    float update<Rule : IUpdateRule>(float value, float anchor, float gradientSum, float updates, inout Moments moments)
    {
        let mean = select(isFiniteBits(gradientSum), gradientSum, 0.0) * gradientScale;
        let gradient = clamp(mean, -gradientLimit, gradientLimit) + coupledDecay * (value - anchor);
        let decayed = value - min(rule.learningRate * decoupledDecay, 1) * (value - anchor);
        return clamp(decayed - Rule.descent(rule, gradient, updates, moments), -kWeightLimit, kWeightLimit);
    }
}

/// Weights that every step changes, with the optimiser's state for them.
struct DenseState
{
    RWStructuredBuffer<float> values;
    RWByteAddressBuffer halves;
    RWStructuredBuffer<float> average;
    RWStructuredBuffer<float> anchors;
    RWStructuredBuffer<float> firstMoments;
    RWStructuredBuffer<float> secondMoments;
    Accumulator gradients;
    /// The number of these weights, which is a multiple of kLayerAlignment.
    uint count;

    /// Steps the weights from `first`, one a lane. `step` counts from 1.
    /// With `skip` it only clears their gradient.
    void step<Rule : IUpdateRule>(uint first, StepSettings settings, uint step, bool skip)
    {
        let sums = gradients.take(first);
        if (skip)
            return;
        var next = load(values, first);
        let targets = load(anchors, first);
        var firsts = load(firstMoments, first);
        var seconds = load(secondMoments, first);
        for (int lane = 0; lane < kLanes; lane++)
        {
            Moments moments = { firsts[lane], seconds[lane] };
            next[lane] = settings.update<Rule>(next[lane], targets[lane], sums[lane], float(step), moments);
            firsts[lane] = moments.first;
            seconds[lane] = moments.second;
            storeHalfCopy(halves, first + lane, next[lane]);
        }
        store(values, first, next);
        store(firstMoments, first, firsts);
        store(secondMoments, first, seconds);
        if (!settings.averaging.isOn)
            return;
        let kept = settings.averaging.kept(step - 1, step);
        var averaged = load(average, first);
        for (int lane = 0; lane < kLanes; lane++)
            averaged[lane] = next[lane] + kept * (averaged[lane] - next[lane]);
        store(average, first, averaged);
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
