// The monotone spline of Durkan et al., "Neural Spline Flows" (2019).

import tsnn.flows.bins;
import tsnn.flows.transform;

/// Parameters: Bins log widths, Bins log heights, Bins - 1 log slopes. P is 3 Bins + 1.
struct RationalQuadratic<let Bins : int, let P : int> : ISpline<P>
{
    /// The bin, with the spline's slopes at its knots.
    [Differentiable]
    [ForceInline]
    static Bin locate<let OnOutput : bool>(no_diff float position, float parameters[P], Edges edges)
    {
        let widths = binSizes<Bins, 0, P>(parameters);
        let heights = binSizes<Bins, Bins, P>(parameters);
        let logSlopes = knotValues<Bins + 1, 2 * Bins, P>(parameters, edges.left, edges.right);
        var bin = findBin<Bins, Bins + 1, OnOutput>(position, widths, heights, logSlopes);
        bin.atLeft = knotSlope(bin.atLeft);
        bin.atRight = knotSlope(bin.atRight);
        return bin;
    }

    /// The spline at the fraction `t` of the bin's width.
    [Differentiable]
    static Mapped evaluate(Bin bin, float t)
    {
        let slope = bin.height / bin.width;
        let bump = t * (1 - t);
        let scale = slope / (slope * (1 - 2 * bump) + (bin.atLeft + bin.atRight) * bump);
        let blend = bin.atRight * t * t + 2 * slope * bump + bin.atLeft * (1 - t) * (1 - t);
        return { bin.bottom + bin.width * (slope * t * t + bin.atLeft * bump) * scale,
                 log(blend * scale * scale) };
    }

    [Differentiable]
    static Mapped forward(float x, float parameters[P], Edges edges)
    {
        let bin = locate<false>(detach(x), parameters, edges);
        return evaluate(bin, bin.across(x));
    }

    static Mapped inverse(float y, float parameters[P], Edges edges)
    {
        // The odds t / (1 - t) solve a quadratic whose discriminant is a sum of positive terms.
        let bin = locate<true>(y, parameters, edges);
        let below = bin.up(y);
        let above = 1 - below;
        let tilt = (bin.atLeft * above - bin.atRight * below) * bin.width / (2 * bin.height);
        let root = abs(tilt) + sqrt(tilt * tilt + below * above);
        let t = select(tilt > 0, below, root) / (root + select(tilt > 0, below, above));
        return { bin.left + t * bin.width, evaluate(bin, t).logSlope };
    }
}
