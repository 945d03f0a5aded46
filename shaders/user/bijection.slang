// Included to make a coupling of the user's increasing function, `float USER_FUNCTION(float, Parameters)`.
// `Parameters` holds USER_COUNT floats.

/// The network gives the user's parameters, and then two more that `Transform` uses.
static const int kHeadSize = USER_COUNT + 2;

Parameters parametersFor(float x, float parameters[kHeadSize])
{
    let own = Parameters.readFrom(parameters, 0);
    beginCall();
    noteArgument(x, x);
    noteArgument(x, own);
    return own;
}

[Differentiable]
float slopeAt(float x, Parameters parameters)
{
    return fwd_diff(USER_FUNCTION)(diffPair(x, 1.0), diffPair(parameters)).d;
}

[BackwardDerivative(mapBackward)]
Mapped map(float x, float parameters[kHeadSize])
{
    let own = parametersFor(x, parameters);
    return { USER_FUNCTION(x, own), log(slopeAt(x, own)) };
}

/// The slope is differentiated forwards, once for each argument: `bwd_diff` of a `fwd_diff` that
/// is passed a local array crashes the compiler.
void mapBackward(inout DifferentialPair<float> x, inout DifferentialPair<float[kHeadSize]> parameters, Mapped dMapped)
{
    let own = parametersFor(x.p, parameters.p);
    var ownPair = diffPair(own);
    bwd_diff(USER_FUNCTION)(x, ownPair, dMapped.value);
    float gradient[kHeadSize] = {};
    ownPair.d.writeTo(gradient, 0);

    let alongX = fwd_diff(slopeAt)(diffPair(x.p, 1.0), diffPair(own));
    let dSlope = dMapped.logSlope / alongX.p;
    [unroll]
    for (int i = 0; i < USER_COUNT; i++)
    {
        float direction[USER_COUNT] = {};
        direction[i] = 1;
        gradient[i] += dSlope * fwd_diff(slopeAt)(diffPair(x.p), diffPair(own, Parameters.readFrom(direction, 0))).d;
    }
    x = diffPair(x.p, x.d + dSlope * alongX.d);
    parameters = diffPair(parameters.p, gradient);
}

struct Function : ISpline<kHeadSize>
{
    override static bool coversLine() { return true; }

    [Differentiable]
    static Mapped forward(float x, float parameters[kHeadSize], Edges edges) { return map(x, parameters); }

    /// Floats of one sign are ordered as their bit patterns are, so bisecting the bits finds the root
    /// exactly.
    static Mapped inverse(float y, float parameters[kHeadSize], Edges edges)
    {
        let side = select(USER_FUNCTION(0.0, parametersFor(0.0, parameters)) <= y, 1.0, -1.0);
        float reach = kSplineBound;
        for (int i = 0; i < 5; i++)
            if (fallsShort(side * reach, side, y, parameters))
                reach = min(reach * reach, 1e15);
        int low = 0;
        int high = asint(reach);
        for (int i = 0; i < 31; i++)
        {
            let middle = low + (high - low) / 2;
            if (fallsShort(side * asfloat(middle), side, y, parameters))
                low = middle;
            else
                high = middle;
        }
        let x = side * asfloat(low);
        return { x, map(x, parameters).logSlope };
    }

    /// Whether the root is at `x` or further from zero.
    static bool fallsShort(float x, float side, float y, float parameters[kHeadSize])
    {
        return side * USER_FUNCTION(x, parametersFor(x, parameters)) <= side * y;
    }
}
