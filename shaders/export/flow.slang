#include "export/per_thread.slang"
#include "export/density.slang"

/// A SplineFlow, in the units of the data that it was fitted to.
public struct EXPORT_TYPE
{
    public static const int kDims = EXPORT_DIMS;
    public static const int kContext = EXPORT_CONTEXT;

    public StructuredBuffer<float4> weights;
    public StructuredBuffer<uint> wires;
    public StructuredBuffer<Marginal> marginals;
    /// The constant term of the log density.
    public StructuredBuffer<float> constants;

    /// The log density: minus infinity outside the bounds, and NaN for values that are not finite.
    public float logProb(float x[kDims] AND_CONTEXT_PARAMETER)
    {
        var state = latentState(x AND_CONTEXT);
        densityOf(weights, wires, marginals).addLogPrior(state);
        return state.logDet[0] + constants[0];
    }

    /// The point that the uniform random numbers `u`, from 0 to 1, draw, and its log density.
    public float[kDims] sample(float u[kDims] AND_CONTEXT_PARAMETER, out float logDensity)
    {
        for (int i = 0; i < kDims; i++)
        {
            let unit = clamp(u[i], kUnitMargin, 1 - kUnitMargin);
            u[i] = marginals[i].domain == Domain.Line ? normalQuantile(unit) : kSplineBound * (2 * unit - 1);
        }
        let state = dataState(u AND_CONTEXT);
        logDensity = state.logDet[0] + constants[0];
        return pointOf(state);
    }

    /// The point in the prior's space: standard normal, or uniform from 0 to 1.
    public float[kDims] toLatent(float x[kDims] AND_CONTEXT_PARAMETER)
    {
        var z = pointOf(latentState(x AND_CONTEXT));
        for (int i = 0; i < kDims; i++)
            if (marginals[i].domain != Domain.Line)
                z[i] = z[i] / (2 * kSplineBound) + 0.5;
        return z;
    }

    /// The inverse of `toLatent`.
    public float[kDims] fromLatent(float z[kDims] AND_CONTEXT_PARAMETER)
    {
        for (int i = 0; i < kDims; i++)
            if (marginals[i].domain != Domain.Line)
                z[i] = kSplineBound * (2 * z[i] - 1);
        return pointOf(dataState(z AND_CONTEXT));
    }

    CALLED_METHOD(State, latentState, (float x[kDims] AND_CONTEXT_PARAMETER), (x AND_CONTEXT))
    {
        let model = densityOf(weights, wires, marginals);
        var state = stateOf(model, x AND_CONTEXT);
        model.mapCoordinates(state);
        model.flow.toLatent(state);
        return state;
    }

    CALLED_METHOD(State, dataState, (float latent[kDims] AND_CONTEXT_PARAMETER), (latent AND_CONTEXT))
    {
        let model = densityOf(weights, wires, marginals);
        var state = stateOf(model, latent AND_CONTEXT);
        model.addLogPrior(state);
        model.flow.fromLatent(state, EXPORT_LAYERS);
        model.unmapCoordinates(state);
        return state;
    }
}
