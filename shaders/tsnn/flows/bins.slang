// The bins of a spline.

import tsnn.flows.transform;

/// Sizes that fill the splines' range: a softmax of `parameters[First]` on, above a floor.
[Differentiable]
[ForceInline]
float[Bins] binSizes<let Bins : int, let First : int, let P : int>(float parameters[P])
{
    float largest = parameters[First];
    [ForceUnroll]
    for (int i = 1; i < Bins; i++)
        largest = max(largest, parameters[First + i]);
    float sizes[Bins];
    float total = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        sizes[i] = exp(parameters[First + i] - detach(largest));
        total += sizes[i];
    }
    let unit = (2 * kSplineBound - Bins * kSmallestBin) / total;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        sizes[i] = kSmallestBin + sizes[i] * unit;
    return sizes;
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

/// The bin that holds `position`, which is on the output axis if `OnOutput`.
[Differentiable]
[ForceInline]
Bin findBin<let Bins : int, let OnOutput : bool>(
    no_diff float position, float widths[Bins], float heights[Bins], float atKnots[Bins + 1])
{
    Bin bin = { -kSplineBound, -kSplineBound, 0.0, 0.0, 0.0, 0.0 };
    float knot = -kSplineBound, pastLeft = 1;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        knot += detach(select(OnOutput, heights[i], widths[i]));
        let pastRight = float(i < Bins - 1) * float(position >= knot);
        let inside = pastLeft - pastRight;
        bin.left += pastRight * widths[i];
        bin.bottom += pastRight * heights[i];
        bin.width += inside * widths[i];
        bin.height += inside * heights[i];
        bin.atLeft += inside * atKnots[i];
        bin.atRight += inside * atKnots[i + 1];
        pastLeft = pastRight;
    }
    return bin;
}

/// The edges, with the Bins - 1 parameters from `First` between them.
[Differentiable]
[ForceInline]
float[Bins + 1] knotValues<let Bins : int, let First : int, let P : int>(float parameters[P], Edges edges)
{
    float values[Bins + 1];
    values[0] = edges.left;
    [ForceUnroll]
    for (int i = 1; i < Bins; i++)
        values[i] = parameters[First + i - 1];
    values[Bins] = edges.right;
    return values;
}
