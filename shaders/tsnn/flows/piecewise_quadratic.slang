// The piecewise-quadratic coupling of Mueller et al., "Neural Importance Sampling" (2019).

import tsnn.flows.bins;
import tsnn.flows.transform;
import tsnn.numerics;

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
        var slopes = knotValues<Bins, Bins, P>(parameters, edges);
        [ForceUnroll]
        for (int i = 0; i <= Bins; i++)
            slopes[i] = exp(softClip(slopes[i], kLogSlopeLimit));
        float area = 0;
        [ForceUnroll]
        for (int i = 0; i < Bins; i++)
            area += 0.5 * widths[i] * (slopes[i] + slopes[i + 1]);
        let unit = 2 * kSplineBound / area;
        float heights[Bins];
        [ForceUnroll]
        for (int i = 0; i < Bins; i++)
            heights[i] = 0.5 * widths[i] * (slopes[i] + slopes[i + 1]) * unit;
        var bin = findBin<Bins, OnOutput>(position, widths, heights, slopes);
        bin.atLeft *= unit;
        bin.atRight *= unit;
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
