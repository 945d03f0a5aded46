// A learnt density of directions at each point of a scene: a field's outputs are the context of a flow.
//
// The flow's coordinates are the azimuth and the height of a direction, scaled to the splines' range.

import tsnn.numerics;
import tsnn.sampling.sphere;
__exported import tsnn.flows.flow;
__exported import tsnn.nn.field;
__exported import tsnn.rendering.scene_box;

/// The field's outputs are the flow's context, the logit of the guide's share of the draws, and the log of
/// the light that the point scatters.
static const int kGuideContext = 14, kShareOutput = 14, kLightOutput = 15, kGuideOutputs = 16;
/// The material keeps a share of the draws, so no direction that matters can be lost.
static const float kLeastShare = 0.02, kMostShare = 0.92;

typealias GuideOutputs = Batch<kGuideOutputs>;

float guidesShare(float logit) { return lerp(kLeastShare, kMostShare, 1 / (1 + exp(-clamp(logit, -30, 30)))); }

/// The light that a point scatters, in the guide's unit.
float scatteredLight(float output) { return exp(clamp(output, -25, 25)); }

struct Guide<let Size : int, Layer : IBijection, let Features : int, E : IEncoding, Layers : ILayers<Features, kGuideOutputs>>
{
    typealias State = FlowState<Size>;

    Flow<Size, Layer, NormalPrior> flow;
    Grids grids;
    /// Where the field's layers begin among the weights, after the flow's.
    uint offset;

    GuideOutputs outputs(__constref Batch<kSurfaceInputs> inputs, inout Layers layers)
    {
        Batch<Features> features = {};
        E.encode(grids, inputs, features);
        return layers.forward(flow.weights, offset, Tile<Features>.fromBatch(features)).toBatch();
    }

    /// A state whose coordinates the caller must set.
    static State given(__constref GuideOutputs outputs)
    {
        var state = State.begin();
        [unroll]
        for (int i = 0; i < kGuideContext; i++)
            state.point.at[2 + i] = outputs.at[i];
        return state;
    }

    static void setPlace(inout State state, int lane, float2 place)
    {
        state.point.at[0][lane] = place.x * (kSplineBound / kPi);
        state.point.at[1][lane] = place.y * kSplineBound;
    }

    /// Sets the latent point from two random numbers from 0 to 1. `flow.fromLatent` then draws.
    static void setLatent(inout State state, int lane, float2 random)
    {
        setPlace(state, lane, (2 * clamp(random, 1e-7, 1 - 1e-7) - 1) * float2(kPi, 1));
    }

    static float3 directionOf(__constref State state, int lane)
    {
        return directionAt(float2(state.point.at[0][lane] * kPi, state.point.at[1][lane]) / kSplineBound);
    }

    /// Per steradian, after a pass through the flow in either direction.
    static float densityOf(__constref State state, int lane) { return exp(min(state.logDet[lane], 40)) / (4 * kPi); }
}
