// What a flow and a sampler share: their buffers as a density, and one point as a flow's state.

#include "recipes/flow_shape.slang"
import tsnn.flows.marginal;
import tsnn.random;
import tsnn.sampling.proposal;

[ForceInline]
Model densityOf(StructuredBuffer<float4> weights, StructuredBuffer<uint> wires, StructuredBuffer<Marginal> marginals)
{
    Model model;
    model.flow.weights = floatWeights(weights);
    model.flow.wires = wires;
    model.flow.dims = EXPORT_DIMS;
    model.flow.slots = EXPORT_SLOTS;
    model.flow.layers = EXPORT_LAYERS;
    model.marginals = marginals;
    model.dims = EXPORT_DIMS;
    model.contextDims = EXPORT_CONTEXT;
    return model;
}

// Only a conditional model's functions take a context.
#if EXPORT_CONTEXT > 0
#define AND_CONTEXT_PARAMETER , float context[EXPORT_CONTEXT]
#define AND_CONTEXT , context
#else
#define AND_CONTEXT_PARAMETER
#define AND_CONTEXT
#endif

// Heads a method that stays a call. Inlined, each use would add its network's arrays to the caller's,
// and NVIDIA's Vulkan driver refuses a thread more than 16 KB. HLSL does inline it, since a call in
// DXIL cannot return a struct.
#define CALLED_METHOD(Result, name, parameters, arguments)                              \
    [noinline] internal Result name##Call parameters { return name##Body arguments; }   \
    [ForceInline] internal Result name parameters                                       \
    {                                                                                   \
        __target_switch                                                                 \
        {                                                                               \
        case hlsl: return name##Body arguments;                                         \
        default: return name##Call arguments;                                           \
        }                                                                               \
    }                                                                                   \
    [ForceInline] internal Result name##Body parameters

/// The point as it is, and the context through its marginal maps.
State stateOf(Model model, float point[EXPORT_DIMS] AND_CONTEXT_PARAMETER)
{
    State state = {};
    for (int i = 0; i < EXPORT_DIMS; i++)
        state.point.at[i][0] = point[i];
#if EXPORT_CONTEXT > 0
    for (int i = 0; i < EXPORT_CONTEXT; i++)
        state.point.at[EXPORT_DIMS + i][0] = context[i];
    model.mapContext(state);
#endif
    return state;
}

float[EXPORT_DIMS] pointOf(State state)
{
    float point[EXPORT_DIMS] = {};
    for (int i = 0; i < EXPORT_DIMS; i++)
        point[i] = state.point.at[i][0];
    return point;
}
