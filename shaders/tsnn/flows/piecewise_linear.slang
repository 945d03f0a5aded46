// The piecewise-linear coupling of Mueller et al., "Neural Importance Sampling" (2019).

import tsnn.flows.bins;
import tsnn.flows.transform;

/// Equally wide bins. Parameters: Bins log heights. P is Bins + 2.
struct PiecewiseLinear<let Bins : int, let P : int> : ISpline<P>
{
    [Differentiable]
    [ForceInline]
    static Bin locate<let OnOutput : bool>(no_diff float position, float parameters[P])
    {
        float even[P] = {};
        float unused[Bins + 1] = {};
        return findBin<Bins, Bins + 1, OnOutput>(position, no_diff binSizes<Bins, 0, P>(even),
                                                 binSizes<Bins, 0, P>(parameters), unused);
    }

    [Differentiable]
    static Mapped forward(float x, float parameters[P], Edges edges)
    {
        let bin = locate<false>(detach(x), parameters);
        return { bin.bottom + bin.across(x) * bin.height, log(bin.height / bin.width) };
    }

    static Mapped inverse(float y, float parameters[P], Edges edges)
    {
        let bin = locate<true>(y, parameters);
        return { bin.left + bin.up(y) * bin.width, log(bin.height / bin.width) };
    }
}
