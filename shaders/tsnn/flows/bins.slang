// The bins of a spline.
//
// The loops over bins here have hand-written derivatives. Slang's time to differentiate an unrolled
// loop explodes with its length: 8 bins take seconds, and 21 more than minutes.

import tsnn.flows.transform;
import tsnn.numerics;

[ForceInline]
float[Bins] softmax<let Bins : int, let First : int, let P : int>(float parameters[P])
{
    float largest = parameters[First];
    [ForceUnroll]
    for (int i = 1; i < Bins; i++)
        largest = max(largest, parameters[First + i]);
    float shares[Bins];
    float total = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        shares[i] = exp(parameters[First + i] - largest);
        total += shares[i];
    }
    let unit = 1 / total;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        shares[i] *= unit;
    return shares;
}

/// The length that is left to share out once every bin has its smallest size.
float spareLength(int bins) { return 2 * kSplineBound - bins * kSmallestBin; }

/// Sizes that fill the splines' range: a softmax of the parameters from `First`, plus a least size.
[BackwardDerivative(binSizesBackward)]
float[Bins] binSizes<let Bins : int, let First : int, let P : int>(float parameters[P])
{
    var sizes = softmax<Bins, First, P>(parameters);
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        sizes[i] = kSmallestBin + spareLength(Bins) * sizes[i];
    return sizes;
}

void binSizesBackward<let Bins : int, let First : int, let P : int>(
    inout DifferentialPair<float[P]> parameters, float dSizes[Bins])
{
    let shares = softmax<Bins, First, P>(parameters.p);
    float mean = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        mean += shares[i] * dSizes[i];
    float gradient[P] = {};
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        gradient[First + i] = spareLength(Bins) * shares[i] * (dSizes[i] - mean);
    parameters = diffPair(parameters.p, gradient);
}

/// A value for each knot: `left`, the parameters from `First`, and `right`.
[BackwardDerivative(knotValuesBackward)]
float[Knots] knotValues<let Knots : int, let First : int, let P : int>(float parameters[P], float left, float right)
{
    float values[Knots];
    values[0] = left;
    [ForceUnroll]
    for (int i = 1; i < Knots - 1; i++)
        values[i] = parameters[First + i - 1];
    values[Knots - 1] = right;
    return values;
}

void knotValuesBackward<let Knots : int, let First : int, let P : int>(
    inout DifferentialPair<float[P]> parameters, inout DifferentialPair<float> left,
    inout DifferentialPair<float> right, float dValues[Knots])
{
    float gradient[P] = {};
    [ForceUnroll]
    for (int i = 1; i < Knots - 1; i++)
        gradient[First + i - 1] = dValues[i];
    parameters = diffPair(parameters.p, gradient);
    left = diffPair(left.p, dValues[0]);
    right = diffPair(right.p, dValues[Knots - 1]);
}

[Differentiable]
float knotSlope(float logSlope)
{
    return exp(softClip(logSlope, kLogSlopeLimit));
}

/// One bin of a spline, with the values that the spline keeps at its two knots.
struct Bin : IDifferentiable
{
    float left, bottom, width, height;
    float atLeft, atRight;

    /// How far across the bin `x` is, from 0 to 1.
    [Differentiable]
    float across(float x)
    {
        let t = (x - left) / width;
        // Rounding can put t just outside the bin. Move it back without losing its derivative.
        return t + detach(clamp(t, 0, 1) - t);
    }

    /// How far up the bin `y` is, from 0 to 1.
    float up(float y) { return clamp((y - bottom) / height, 0, 1); }
}

/// For each knot, 1 if `position` is in the bin that it starts or in a later one, and else 0.
[ForceInline]
float[Knots] knotsPassed<let Bins : int, let Knots : int>(float position, float sizes[Bins])
{
    float passed[Knots];
    float knot = -kSplineBound;
    passed[0] = 1;
    [ForceUnroll]
    for (int i = 1; i < Bins; i++)
    {
        knot += sizes[i - 1];
        passed[i] = float(position >= knot);
    }
    passed[Bins] = 0;
    return passed;
}

/// The bin that holds `position`, which is on the output axis if `OnOutput`.
[BackwardDerivative(findBinBackward)]
Bin findBin<let Bins : int, let Knots : int, let OnOutput : bool>(
    no_diff float position, float widths[Bins], float heights[Bins], float atKnots[Knots])
{
    let passed = knotsPassed<Bins, Knots>(position, OnOutput ? heights : widths);
    Bin bin = { -kSplineBound, -kSplineBound, 0.0, 0.0, 0.0, 0.0 };
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        let inside = passed[i] - passed[i + 1];
        bin.left += passed[i + 1] * widths[i];
        bin.bottom += passed[i + 1] * heights[i];
        bin.width += inside * widths[i];
        bin.height += inside * heights[i];
        bin.atLeft += inside * atKnots[i];
        bin.atRight += inside * atKnots[i + 1];
    }
    return bin;
}

void findBinBackward<let Bins : int, let Knots : int, let OnOutput : bool>(
    float position, inout DifferentialPair<float[Bins]> widths, inout DifferentialPair<float[Bins]> heights,
    inout DifferentialPair<float[Knots]> atKnots, Bin dBin)
{
    let passed = knotsPassed<Bins, Knots>(position, OnOutput ? heights.p : widths.p);
    float dWidths[Bins], dHeights[Bins], dKnots[Knots];
    dKnots[0] = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        let inside = passed[i] - passed[i + 1];
        dWidths[i] = passed[i + 1] * dBin.left + inside * dBin.width;
        dHeights[i] = passed[i + 1] * dBin.bottom + inside * dBin.height;
        dKnots[i] += inside * dBin.atLeft;
        dKnots[i + 1] = inside * dBin.atRight;
    }
    widths = diffPair(widths.p, dWidths);
    heights = diffPair(heights.p, dHeights);
    atKnots = diffPair(atKnots.p, dKnots);
}
