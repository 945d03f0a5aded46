// The one-dimensional bijection that a coupling layer applies: a spline, adapted to its domain.

import tsnn.numerics;

/// Splines cover [-kSplineBound, kSplineBound].
static const float kSplineBound = 4;
// Limits on the bins' sizes and on the logs of slopes and of the scale. They keep the inverse well
// conditioned in float32 whatever the network puts out.
static const float kSmallestBin = 0.004;
static const float kLogSlopeLimit = 5;
static const float kLogScaleLimit = 3;

/// A point's image, and the log of the slope of the forward map there.
struct Mapped : IDifferentiable
{
    float value;
    float logSlope;
}

/// Where a coordinate lives.
enum Domain : uint
{
    /// All real numbers. It has the flow's prior.
    Line,
    /// The splines' range. The prior is uniform.
    Interval,
    /// The splines' range with its ends joined. The prior is uniform.
    Circle,
}

/// What to subtract from `u` to bring it back onto a circle. Zero in other domains.
float wholeTurns(float u, Domain domain)
{
    return float(domain == Domain.Circle) * (2 * kSplineBound) * floor(u / (2 * kSplineBound) + 0.5);
}

/// The slopes that a spline should have at the ends of its range, as logs.
struct Edges : IDifferentiable
{
    float left;
    float right;
}

/// An increasing bijection of the splines' range. It reads the first P - 2 parameters, and is the
/// identity when they and the edges are zero.
interface ISpline<let P : int>
{
    /// From the data's side towards the latent side.
    [Differentiable]
    static Mapped forward(float x, float parameters[P], Edges edges);

    static Mapped inverse(float y, float parameters[P], Edges edges);

    /// Whether it maps all the real numbers instead, which suits only `Domain.Line`.
    static bool coversLine() { return false; }
}

/// The last two parameters, a and b, depend on the domain:
///
///   Line      The log of a scale, and a shift, before the spline, which is the identity outside its
///             range. They let a narrow density move without every knot having to follow.
///   Interval  The log slopes at the two ends.
///   Circle    The log slope at the joint, and a rotation before the spline.
///
/// Cases are blended with masks: branches would stop SIMD, and ternaries in an unrolled
/// differentiable loop can hang the compiler.
struct Transform<let P : int, Spline : ISpline<P>>
{
    [Differentiable]
    static Edges edges(float a, float b, Domain domain)
    {
        Edges edges;
        edges.left = float(domain != Domain.Line) * a;
        edges.right = float(domain == Domain.Circle) * a + float(domain == Domain.Interval) * b;
        return edges;
    }

    static float isInside(float u, Domain domain)
    {
        if (Spline.coversLine())
            return 1;
        return max(float(abs(u) < kSplineBound), float(domain != Domain.Line));
    }

    [Differentiable]
    static Mapped forward(float x, float parameters[P], Domain domain)
    {
        let a = parameters[P - 2];
        let b = parameters[P - 1];
        let logScale = float(domain == Domain.Line) * softClip(a, kLogScaleLimit);
        var u = (x + float(domain != Domain.Interval) * b) * exp(logScale);
        u -= no_diff wholeTurns(u, domain);
        let inside = no_diff isInside(u, domain);
        var mapped = Spline.forward(u * inside, parameters, edges(a, b, domain));
        mapped.value = inside * mapped.value + (1 - inside) * u;
        mapped.logSlope = inside * mapped.logSlope + logScale;
        return mapped;
    }

    static Mapped inverse(float y, float parameters[P], Domain domain)
    {
        let a = parameters[P - 2];
        let b = parameters[P - 1];
        let inside = isInside(y, domain);
        var mapped = Spline.inverse(y * inside, parameters, edges(a, b, domain));
        let logScale = float(domain == Domain.Line) * softClip(a, kLogScaleLimit);
        let u = inside * mapped.value + (1 - inside) * y;
        let x = u * exp(-logScale) - float(domain != Domain.Interval) * b;
        mapped.value = x - wholeTurns(x, domain);
        mapped.logSlope = inside * mapped.logSlope + logScale;
        return mapped;
    }
}

/// No spline at all: with `Transform`, the affine coupling of Real NVP. P is 2.
struct NoSpline<let P : int> : ISpline<P>
{
    [Differentiable]
    static Mapped forward(float x, float parameters[P], Edges edges) { return { x, 0.0 }; }

    static Mapped inverse(float y, float parameters[P], Edges edges) { return { y, 0.0 }; }
}
