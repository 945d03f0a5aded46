// Hints for CUDA. They change no result, and do nothing on other targets.

import tsnn.backends.storage;
import tsnn.batch;

/// A kernel that has few groups waits for every first read. TSNN_PREFETCH is for those.
#if defined(TSNN_PREFETCH)
void warmCache<T>(StructuredBuffer<T> buffer, uint first, uint count)
{
    __requirePrelude("#include \"tsnn/backends/cuda_prefetch.cuh\"\n");
    __intrinsic_asm "tsnn::warmCache($0.data + $1, $2)";
}
#endif

/// The group will soon read `count` elements from `first`. Loads return in order, so the time to say
/// so is before a long stretch without any.
[ForceInline]
void expectElements<T>(StructuredBuffer<T> buffer, uint first, uint count)
{
#if defined(TSNN_PREFETCH)
    warmCache(buffer, first, count);
#endif
}

[ForceInline]
void expectWeights(Weights weights, uint offset, uint count)
{
#if defined(TSNN_BACKEND_MMA)
    expectElements(weights.halves, offset / 8, count / 8);
#else
    expectElements(weights.values, offset / 4, count / 4);
#endif
}

#if defined(TSNN_BACKEND_MMA)
uint hiddenZero() { __intrinsic_asm "tsnn::hiddenZero()"; }
#endif

/// `batch`, hidden from the compiler. It then computes again what follows from it, where it would
/// keep the forward pass's results in registers for the backward pass.
[ForceInline]
Batch<N> afresh<let N : int>(Batch<N> batch)
{
#if defined(TSNN_BACKEND_MMA)
    [unroll]
    for (int i = 0; i < N; i++)
        batch.at[i][0] = asfloat(asuint(batch.at[i][0]) + hiddenZero());
#endif
    return batch;
}

/// `index`, which the compiler must take as it is. It would otherwise fold its terms into each of its
/// uses, and work them out again every time.
[__readNone]
uint settled(uint index)
{
#if defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "tsnn::settled($0)";
#else
    return index;
#endif
}

/// `clamp(x, -limit, limit)`, which some GPUs do in one instruction.
float clipped(float x, float limit)
{
#if defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "tsnn::clipped($0, $1)";
#else
    return clamp(x, -limit, limit);
#endif
}
