#include "export/per_thread.slang"
#include "export/density.slang"
#include "recipes/proposal_shape.slang"
import tsnn.sampling.sphere;

/// An ImportanceSampler, with its defensive share. Densities on the sphere are per steradian.
public struct EXPORT_TYPE
{
    public static const int kDims = EXPORT_DIMS;
    public static const int kContext = EXPORT_CONTEXT;

    public StructuredBuffer<float4> weights;
    public StructuredBuffer<uint> wires;
    public StructuredBuffer<Marginal> marginals;
    /// The constant term of the log density, and the fields of `Defence`.
    public StructuredBuffer<float> constants;
    HALVES_BUFFER

#if ON_SPHERE
    /// The log density of `sample`. `direction` may have any length but zero.
    public float logProb(float3 direction AND_CONTEXT_PARAMETER)
    {
        let place = placeOf(direction);
        return logDensityAt({ place.x, place.y } AND_CONTEXT);
    }

    /// The unit direction that the uniform random numbers `u`, from 0 to 1, draw, and its log density.
    public float3 sample(float2 u AND_CONTEXT_PARAMETER, out float logDensity)
    {
        let place = draw({ u.x, u.y } AND_CONTEXT, logDensity);
        return directionAt(float2(place[0], place[1]));
    }
#else
    /// The log density of `sample`: minus infinity outside the bounds.
    public float logProb(float x[kDims] AND_CONTEXT_PARAMETER) { return logDensityAt(x AND_CONTEXT); }

    /// The point that the uniform random numbers `u`, from 0 to 1, draw, and its log density.
    public float[kDims] sample(float u[kDims] AND_CONTEXT_PARAMETER, out float logDensity)
    {
        return draw(u AND_CONTEXT, logDensity);
    }
#endif

    CALLED_METHOD(float, logDensityAt, (float x[kDims] AND_CONTEXT_PARAMETER), (x AND_CONTEXT))
    {
        Defended proposal = { densityOf(OWN_WEIGHTS, wires, marginals), { constants[1], constants[2] } };
        var state = stateOf(x AND_CONTEXT);
        proposal.score(state);
        return state.logDet[0] + constants[0];
    }

    CALLED_METHOD(float[kDims], draw, (float u[kDims] AND_CONTEXT_PARAMETER, out float logDensity),
                  (u AND_CONTEXT, logDensity))
    {
        Defended proposal = { densityOf(OWN_WEIGHTS, wires, marginals), { constants[1], constants[2] } };
        var state = stateOf(u AND_CONTEXT);
        proposal.draw(state);
        logDensity = state.logDet[0] + constants[0];
        return pointOf(state);
    }
}
