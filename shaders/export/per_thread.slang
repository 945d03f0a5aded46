// What every exported model starts with. Each thread works alone, so calls may be divergent.

#if defined(TSNN_BACKEND_CPU) || defined(TSNN_BACKEND_MMA) || defined(TSNN_BACKEND_COOPMAT)
#error "An exported model needs the portable back end. Compile it without a TSNN_BACKEND macro."
#endif

import tsnn.backend;

/// The portable back end reads no half-precision copy.
[ForceInline]
Weights floatWeights(StructuredBuffer<float4> values)
{
    Weights weights;
    weights.values = values;
    return weights;
}
