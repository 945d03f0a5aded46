#include "export/per_thread.slang"
#include "export/density.slang"

// Threads that draw from different members would need different matrices in one product, and NVIDIA's
// Vulkan driver then gives wrong results.
#if FLOW_IS_MIXTURE && defined(TSNN_BACKEND_COOPVEC)
#error "A Mixture cannot use cooperative vectors. Compile it without TSNN_BACKEND_COOPVEC."
#endif

/// A flow or a mixture of flows, in the units of the data that it was fitted to.
public struct EXPORT_TYPE
{
    public static const int kDims = EXPORT_DIMS;
    public static const int kContext = EXPORT_CONTEXT;

    public StructuredBuffer<float4> weights;
    public StructuredBuffer<uint> wires;
    public StructuredBuffer<Marginal> marginals;
    /// The constant term of the log density.
    public StructuredBuffer<float> constants;
    HALVES_BUFFER

    /// The log density: minus infinity outside the bounds, and NaN for values that are not finite.
    public float logProb(float x[kDims] AND_CONTEXT_PARAMETER)
    {
        return scored(x AND_CONTEXT).logDet[0] + constants[0];
    }

    /// The point that the uniform random numbers `u`, from 0 to 1, draw, and its log density.
    /// In a mixture, `u[0]` also picks the member.
    public float[kDims] sample(float u[kDims] AND_CONTEXT_PARAMETER, out float logDensity)
    {
        let model = densityOf(OWN_WEIGHTS, wires, marginals);
#if FLOW_IS_MIXTURE
        let member = model.pickMember(u[0]);
        for (int i = 0; i < kDims; i++)
            u[i] = model.memberAt(member).latentAt(i, u[i]);
        let x = pointOf(dataState(u AND_CONTEXT, member));
        logDensity = logProb(x AND_CONTEXT);
        return x;
#else
        for (int i = 0; i < kDims; i++)
            u[i] = model.latentAt(i, u[i]);
        let state = dataState(u AND_CONTEXT, 0);
#if EXPORT_HAS_POINT_MASSES
        logDensity = logProb(pointOf(state) AND_CONTEXT);
#else
        logDensity = state.logDet[0] + constants[0];
#endif
        return pointOf(state);
#endif
    }

#if !FLOW_IS_MIXTURE
    /// The point in the prior's space. A uniform coordinate is from 0 to 1.
    public float[kDims] toLatent(float x[kDims] AND_CONTEXT_PARAMETER) { return pointOf(scored(x AND_CONTEXT)); }

    /// The inverse of `toLatent`.
    public float[kDims] fromLatent(float z[kDims] AND_CONTEXT_PARAMETER)
    {
        for (int i = 0; i < kDims; i++)
            if (marginals[i].domain != Domain.Line)
                z[i] = kSplineBound * (2 * z[i] - 1);
        return pointOf(dataState(z AND_CONTEXT, 0));
    }
#endif

    CALLED_METHOD(State, scored, (float x[kDims] AND_CONTEXT_PARAMETER), (x AND_CONTEXT))
    {
        var state = stateOf(x AND_CONTEXT);
        densityOf(OWN_WEIGHTS, wires, marginals).score(state);
        return state;
    }

    CALLED_METHOD(State, dataState, (float latent[kDims] AND_CONTEXT_PARAMETER, uint member), (latent AND_CONTEXT, member))
    {
#if FLOW_IS_MIXTURE
        let flow = densityOf(OWN_WEIGHTS, wires, marginals).memberAt(member);
#else
        let flow = densityOf(OWN_WEIGHTS, wires, marginals);
#endif
        var state = stateOf(latent AND_CONTEXT);
        flow.mapContext(state);
        flow.addLogPrior(state);
        flow.fromLatent(state, flow.firstLayer);
        flow.unmapCoordinates(state);
        return state;
    }
}
