// What every exported model starts with. Each thread works alone, so calls may be divergent.

import tsnn.backend;
import tsnn.backends.portable_only;

/// The portable back end reads no half-precision copy.
[ForceInline]
Weights floatWeights(StructuredBuffer<float4> values)
{
    Weights weights;
    weights.values = values;
    return weights;
}
