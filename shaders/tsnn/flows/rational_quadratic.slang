// A shift and a scale, then the monotone spline of Durkan et al., "Neural Spline Flows" (2019).
// The affine part lets a narrow conditional density move without every knot having to follow.

import tsnn.numerics;
__exported import tsnn.flows.transform;

/// The spline covers [-kSplineBound, kSplineBound] and is the identity outside.
static const float kSplineBound = 4;
// Limits on the bins' sizes and on the logs of the knots' slopes and of the scale. They keep the
// inverse well conditioned in float32 whatever the network puts out.
static const float kSmallestBin = 0.004;
static const float kLogSlopeLimit = 5;
static const float kLogScaleLimit = 3;

/// The piece of the spline between two knots.
struct SplineBin : IDifferentiable
{
    float left, bottom, width, height;
    float leftSlope, rightSlope;

    /// The spline at the fraction `t` of the bin's width.
    [Differentiable]
    Mapped evaluate(float t)
    {
        let slope = height / width;
        let bump = t * (1 - t);
        let scale = slope / (slope * (1 - 2 * bump) + (leftSlope + rightSlope) * bump);
        let blend = rightSlope * t * t + 2 * slope * bump + leftSlope * (1 - t) * (1 - t);
        Mapped mapped;
        mapped.value = bottom + width * (slope * t * t + leftSlope * bump) * scale;
        mapped.logSlope = log(blend * scale * scale);
        return mapped;
    }

    /// The fraction of the bin's width at which the spline reaches `y`.
    float solve(float y)
    {
        // The odds t / (1 - t) solve a quadratic whose discriminant is a sum of positive terms.
        let below = clamp((y - bottom) / height, 0, 1);
        let above = 1 - below;
        let tilt = (leftSlope * above - rightSlope * below) * width / (2 * height);
        let root = abs(tilt) + sqrt(tilt * tilt + below * above);
        return select(tilt > 0, below, root) / (root + select(tilt > 0, below, above));
    }
}

/// Parameters: Bins log widths, Bins log heights, Bins - 1 log slopes, the log scale, the shift.
/// P must be 3 Bins + 1.
struct RationalQuadratic<let Bins : int, let P : int> : ITransform<P>
{
    /// The bin that holds `position`, on the output axis if `OnOutput` and else on the input axis.
    ///
    /// Bins are blended with masks: branches would stop SIMD, and ternaries in an unrolled
    /// differentiable loop can hang the compiler.
    [Differentiable]
    [ForceInline]
    static SplineBin findBin<let OnOutput : bool>(no_diff float position, float parameters[P])
    {
        float widest = parameters[0], tallest = parameters[Bins];
        [ForceUnroll]
        for (int i = 1; i < Bins; i++)
        {
            widest = max(widest, parameters[i]);
            tallest = max(tallest, parameters[Bins + i]);
        }
        float widths[Bins], heights[Bins];
        float totalWidth = 0, totalHeight = 0;
        [ForceUnroll]
        for (int i = 0; i < Bins; i++)
        {
            widths[i] = exp(parameters[i] - detach(widest));
            heights[i] = exp(parameters[Bins + i] - detach(tallest));
            totalWidth += widths[i];
            totalHeight += heights[i];
        }
        let spare = 2 * kSplineBound - Bins * kSmallestBin;
        let widthUnit = spare / totalWidth;
        let heightUnit = spare / totalHeight;

        float left = 0, bottom = 0, width = 0, height = 0, leftLogSlope = 0, rightLogSlope = 0;
        float knot = -kSplineBound, pastLeft = 1, binsBefore = 0;
        [ForceUnroll]
        for (int i = 0; i < Bins; i++)
        {
            knot += kSmallestBin + detach(select(OnOutput, heights[i] * heightUnit, widths[i] * widthUnit));
            let pastRight = float(i < Bins - 1) * float(position >= knot);
            let inside = pastLeft - pastRight;
            binsBefore += pastRight;
            left += pastRight * widths[i];
            bottom += pastRight * heights[i];
            width += inside * widths[i];
            height += inside * heights[i];
            if (i > 0)
                leftLogSlope += inside * parameters[2 * Bins + i - 1];
            if (i < Bins - 1)
                rightLogSlope += inside * parameters[2 * Bins + i];
            pastLeft = pastRight;
        }

        let start = binsBefore * kSmallestBin - kSplineBound;
        SplineBin bin;
        bin.left = start + left * widthUnit;
        bin.bottom = start + bottom * heightUnit;
        bin.width = kSmallestBin + width * widthUnit;
        bin.height = kSmallestBin + height * heightUnit;
        bin.leftSlope = exp(softClip(leftLogSlope, kLogSlopeLimit));
        bin.rightSlope = exp(softClip(rightLogSlope, kLogSlopeLimit));
        return bin;
    }

    [Differentiable]
    static Mapped forward(float x, float parameters[P])
    {
        let logScale = softClip(parameters[3 * Bins - 1], kLogScaleLimit);
        let u = (x + parameters[3 * Bins]) * exp(logScale);
        let inside = float(abs(u) < kSplineBound);
        let bin = findBin<false>(detach(u * inside), parameters);
        let t = (u * inside - bin.left) / bin.width;
        // Rounding can put t just outside the bin. Move it back without losing its derivative.
        var mapped = bin.evaluate(t + detach(clamp(t, 0, 1) - t));
        mapped.value = inside * mapped.value + (1 - inside) * u;
        mapped.logSlope = inside * mapped.logSlope + logScale;
        return mapped;
    }

    static Mapped inverse(float y, float parameters[P])
    {
        let inside = float(abs(y) < kSplineBound);
        let bin = findBin<true>(y * inside, parameters);
        let t = bin.solve(y * inside);
        let u = inside * (bin.left + t * bin.width) + (1 - inside) * y;
        let logScale = softClip(parameters[3 * Bins - 1], kLogScaleLimit);
        Mapped mapped;
        mapped.value = u * exp(-logScale) - parameters[3 * Bins];
        mapped.logSlope = inside * bin.evaluate(t).logSlope + logScale;
        return mapped;
    }
}
