// The distribution of a number's score: a spline that maps it to a standard normal value.

import tsnn.backend;
import tsnn.flows.rational_quadratic;
import tsnn.flows.transform;
import tsnn.numerics;
import tsnn.tables.columns;

static const int kSplineBins = 10;
static const int kSplineParameters = 3 * kSplineBins + 1;
typealias ScoreMap = Transform<kSplineParameters, RationalQuadratic<kSplineBins, kSplineParameters>>;

/// One sample's gradient at a parameter is clipped to this, so that an outlier cannot spoil a step.
static const float kParameterGradientLimit = 100;
/// Over a narrower range of normal values, a difference of two tails would lose its digits.
static const float kNarrowRange = 0.02;

[Differentiable]
[ForceInline]
float logDensityOf(Mapped mapped)
{
    return mapped.logSlope - 0.5 * (mapped.value * mapped.value + log(2 * kPi));
}

[Differentiable]
[ForceInline]
float scoreLogDensity(no_diff float score, float parameters[kSplineParameters])
{
    return logDensityOf(ScoreMap.forward(score, parameters, Domain.Line));
}

/// The log of the standard normal's mass above `x`. The fit of erfc is that of Press et al., "Numerical
/// Recipes", and has a relative error of 1.2e-7.
[ForceInline]
float logNormalTail(float x)
{
    const float fit[10] = { 0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                            -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223 };
    let t = 1 / (1 + abs(x) * sqrt(0.125));
    float sum = 0;
    [ForceUnroll]
    for (int i = 0; i < 10; i++)
        sum = sum * t + fit[i];
    let smaller = log(0.5 * t) + sum - 0.5 * x * x;
    return select(x > 0, smaller, log(1 - exp(smaller)));
}

/// The log of the standard normal's mass from `low` to `high`.
[ForceInline]
float logNormalMass(float low, float high)
{
    let isAbove = low + high > 0;
    let near = logNormalTail(select(isAbove, low, -high));
    let far = logNormalTail(select(isAbove, high, -low));
    return near + log(max(1 - exp(far - near), 1e-30));
}

struct SplineHead
{
    Batch<kSplineParameters> parameters;

    /// A column without a spline gets zeros, with which the map is the identity.
    static This load(Slots slots, bool hasSpline)
    {
        return { slots.readBatch<kSplineParameters>(0, hasSpline ? kSplineParameters : 0) };
    }

    /// The log density of each score, or the log of its probability if it has a width.
    [constref]
    Lanes logProbability(Lanes score, Lanes width)
    {
        Lanes latent[3], result;
        [loop]
        for (int point = 0; point < 3; point++)
        {
            // The lower end, the upper end, and then the middle, whose density is the one that stays.
            let shift = point == 2 ? 0 : point - 0.5;
            for (int lane = 0; lane < kLanes; lane++)
            {
                let mapped = ScoreMap.forward(score[lane] + shift * width[lane], parameters.getSample(lane), Domain.Line);
                latent[point][lane] = mapped.value;
                result[lane] = logDensityOf(mapped);
            }
        }
        for (int lane = 0; lane < kLanes; lane++)
        {
            let ofMiddle = result[lane] + log(select(width[lane] > 0, width[lane], 1.0));
            let ofEnds = logNormalMass(latent[0][lane], latent[1][lane]);
            result[lane] = select(latent[1][lane] - latent[0][lane] > kNarrowRange, ofEnds, ofMiddle);
        }
        return result;
    }

    /// The scores that the spline maps to these standard normal values.
    [constref]
    Lanes scoresAt(Lanes latent)
    {
        Lanes score;
        for (int lane = 0; lane < kLanes; lane++)
            score[lane] = ScoreMap.inverse(latent[lane], parameters.getSample(lane), Domain.Line).value;
        return score;
    }

    /// Returns the log density of each score. Writes the gradient at the parameters of `-weight` times that.
    [constref]
    Lanes leaveGradient(Slots slots, Lanes score, Lanes weight)
    {
        Lanes logDensity;
        Batch<kSplineParameters> gradient;
        for (int lane = 0; lane < kLanes; lane++)
        {
            var pair = diffPair(parameters.getSample(lane));
            logDensity[lane] = scoreLogDensity(score[lane], pair.p);
            bwd_diff(scoreLogDensity)(score[lane], pair, -1.0);
            [ForceUnroll]
            for (int i = 0; i < kSplineParameters; i++)
                gradient.at[i][lane] = weight[lane] * clipped(pair.d[i], kParameterGradientLimit);
        }
        slots.writeBatch(gradient);
        return logDensity;
    }
}
