// What every exported model starts with. Each thread works alone, so calls may be divergent.

import tsnn.backend;
import tsnn.backends.portable_only;

// A model's struct ends its buffers with HALVES_BUFFER, and its methods read OWN_WEIGHTS.
#if defined(TSNN_BACKEND_COOPVEC)
#define HALVES_BUFFER public ByteAddressBuffer halves;
#define OWN_WEIGHTS Weights(weights, halves)
#else
#define HALVES_BUFFER
#define OWN_WEIGHTS floatWeights(weights)

[ForceInline]
Weights floatWeights(StructuredBuffer<float4> values)
{
    Weights weights;
    weights.values = values;
    return weights;
}
#endif
