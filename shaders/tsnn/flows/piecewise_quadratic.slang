// The piecewise-quadratic coupling of Mueller et al., "Neural Importance Sampling" (2019).

import tsnn.flows.bins;
import tsnn.flows.transform;

/// The areas under straight lines between the knots' slopes, scaled to fill the splines' range.
/// For the hand-written derivative, see bins.slang.
[BackwardDerivative(trapezoidAreasBackward)]
float[Bins] trapezoidAreas<let Bins : int, let Knots : int>(float widths[Bins], float logSlopes[Knots])
{
    float areas[Bins];
    float total = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        areas[i] = widths[i] * (knotSlope(logSlopes[i]) + knotSlope(logSlopes[i + 1]));
        total += areas[i];
    }
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        areas[i] *= 2 * kSplineBound / total;
    return areas;
}

void trapezoidAreasBackward<let Bins : int, let Knots : int>(
    inout DifferentialPair<float[Bins]> widths, inout DifferentialPair<float[Knots]> logSlopes, float dAreas[Bins])
{
    let areas = trapezoidAreas<Bins, Knots>(widths.p, logSlopes.p);
    float mean = 0;
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
        mean += areas[i] * dAreas[i] * (0.5 / kSplineBound);
    float dWidths[Bins], dKnots[Knots] = {};
    [ForceUnroll]
    for (int i = 0; i < Bins; i++)
    {
        let dLogArea = areas[i] * (dAreas[i] - mean);
        let dSlopes = dLogArea / (knotSlope(logSlopes.p[i]) + knotSlope(logSlopes.p[i + 1]));
        dWidths[i] = dLogArea / widths.p[i];
        dKnots[i] += dSlopes;
        dKnots[i + 1] += dSlopes;
    }
    [ForceUnroll]
    for (int i = 0; i < Knots; i++)
    {
        var logSlope = diffPair(logSlopes.p[i]);
        bwd_diff(knotSlope)(logSlope, dKnots[i]);
        dKnots[i] = logSlope.d;
    }
    widths = diffPair(widths.p, dWidths);
    logSlopes = diffPair(logSlopes.p, dKnots);
}

/// The slope is linear in each bin. Parameters: Bins log widths, then Bins - 1 log slopes before
/// they are normalised. P is 2 Bins + 1.
struct PiecewiseQuadratic<let Bins : int, let P : int> : ISpline<P>
{
    /// The bin, with the spline's slopes at its knots.
    [Differentiable]
    [ForceInline]
    static Bin locate<let OnOutput : bool>(no_diff float position, float parameters[P], Edges edges)
    {
        let widths = binSizes<Bins, 0, P>(parameters);
        let logSlopes = knotValues<Bins + 1, Bins, P>(parameters, edges.left, edges.right);
        let heights = trapezoidAreas<Bins, Bins + 1>(widths, logSlopes);
        var bin = findBin<Bins, Bins + 1, OnOutput>(position, widths, heights, logSlopes);
        let atLeft = knotSlope(bin.atLeft);
        let atRight = knotSlope(bin.atRight);
        let unit = 2 * bin.height / (bin.width * (atLeft + atRight));
        bin.atLeft = atLeft * unit;
        bin.atRight = atRight * unit;
        return bin;
    }

    [Differentiable]
    static Mapped forward(float x, float parameters[P], Edges edges)
    {
        let bin = locate<false>(detach(x), parameters, edges);
        let t = bin.across(x);
        let slope = (1 - t) * bin.atLeft + t * bin.atRight;
        return { bin.bottom + 0.5 * t * bin.width * (bin.atLeft + slope), log(slope) };
    }

    static Mapped inverse(float y, float parameters[P], Edges edges)
    {
        // The square of the slope is linear in y.
        let bin = locate<true>(y, parameters, edges);
        let up = bin.up(y);
        let slope = sqrt((1 - up) * bin.atLeft * bin.atLeft + up * bin.atRight * bin.atRight);
        return { bin.left + 2 * up * bin.height / (bin.atLeft + slope), log(slope) };
    }
}
