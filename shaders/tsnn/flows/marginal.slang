// The fixed map of one column that comes before a flow's layers.

import tsnn.flows.transform;

/// `gain asinh((x - centre) / width) + bias`: Johnson's SU transform (Biometrika 36, 1949).
/// It is linear within `width` of the centre and logarithmic beyond, which tames skew and outliers.
struct Marginal
{
    /// The centre is the sum of two floats, to keep the digits of a float64.
    float centreHigh, centreLow;
    float inverseWidth;
    float gain, bias;

    /// In widths. Farther points count as this far, so that their density stays finite.
    static const float kFarthest = 1e18;

    /// The log slope leaves out the constant log(gain / width), which the host adds in float64.
    Mapped forward(float x)
    {
        let z = clamp((x - centreHigh - centreLow) * inverseWidth, -kFarthest, kFarthest);
        let hypotenuse = sqrt(1 + z * z);
        Mapped mapped;
        mapped.value = select(z < 0, -gain, gain) * log(abs(z) + hypotenuse) + bias;
        mapped.logSlope = -log(hypotenuse);
        return mapped;
    }

    Mapped inverse(float y)
    {
        let limit = log(2 * kFarthest);
        let growth = exp(clamp((y - bias) / gain, -limit, limit));
        Mapped mapped;
        mapped.value = 0.5 * (growth - 1 / growth) / inverseWidth + centreLow + centreHigh;
        mapped.logSlope = -log(0.5 * (growth + 1 / growth));
        return mapped;
    }
}
