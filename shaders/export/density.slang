// What a flow and a sampler share: their buffers as a density, and one point as a flow's state.

#include "recipes/flow_shape.slang"
import tsnn.sampling.proposal;

[ForceInline]
Model densityOf(Weights weights, StructuredBuffer<uint> wires, StructuredBuffer<Marginal> marginals)
{
    Flow<FLOW_SIZE, FLOW_LAYER, FLOW_PRIOR> flow = {
        weights, wires, marginals, EXPORT_DIMS, EXPORT_CONTEXT, EXPORT_ROW_WORDS, 0, EXPORT_LAYERS, 0, 0
    };
#if FLOW_IS_MIXTURE
    return { flow, EXPORT_MIXTURE };
#else
    return flow;
#endif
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
// DXIL cannot return a struct. So do cooperative vectors: with them, that driver can end the whole
// shader at a call that only some threads make.
#if defined(TSNN_BACKEND_COOPVEC)
#define CALLED_METHOD(Result, name, parameters, arguments) [ForceInline] internal Result name parameters
#else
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
#endif

State stateOf(float point[EXPORT_DIMS] AND_CONTEXT_PARAMETER)
{
    State state = {};
    for (int i = 0; i < EXPORT_DIMS; i++)
        state.point.at[i][0] = point[i];
#if EXPORT_CONTEXT > 0
    for (int i = 0; i < EXPORT_CONTEXT; i++)
        state.point.at[EXPORT_DIMS + i][0] = context[i];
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
