// Small numerical helpers.

static const float kPi = 3.14159265358979;

/// Tests the bits, because fast maths lets a compiler drop `isnan` and `isinf`.
bool isFiniteBits(float x)
{
    return (asuint(x) & 0x7f800000u) != 0x7f800000u;
}

float quietNaN()
{
    return asfloat(0x7fc00000u);
}

/// Close to the identity near zero, smooth, and never beyond +-limit.
[ForwardDerivative(softClipForward)]
[Differentiable]
float softClip(float x, no_diff float limit) { return x * softClipFactor(x, limit); }

[Differentiable]
float softClipFactor(float x, no_diff float limit)
{
    let ratio = x * (1 / limit);
    return rsqrt(1 + ratio * ratio);
}

[Differentiable]
DifferentialPair<float> softClipForward(DifferentialPair<float> x, no_diff float limit)
{
    let factor = softClipFactor(x.p, limit);
    return diffPair(x.p * factor, x.d * (factor * factor * factor));
}

/// The logistic function. The clamp keeps the derivative's intermediate values finite.
[Differentiable]
float logistic(float x)
{
    return 1 / (1 + exp(-max(x, -40)));
}

/// log(1 + exp(x)), without overflow.
[Differentiable]
float softplus(float x)
{
    let side = no_diff select(x > 0, 1.0, -1.0);
    return 0.5 * (1 + side) * x + log(1 + exp(-side * x));
}
