// Hints for CUDA. They change no result, and do nothing on other targets.

import tsnn.backends.storage;
import tsnn.batch;

/// In a launch with few groups, no other work hides the wait for a value's first read. Such kernels
/// define TSNN_PREFETCH.
#if defined(TSNN_PREFETCH)
void warmCache<T>(StructuredBuffer<T> buffer, uint first, uint count)
{
    __requirePrelude("#include \"tsnn/backends/cuda_prefetch.cuh\"\n");
    __intrinsic_asm "tsnn::warmCache($0.data + $1, $2)";
}
#endif

/// Says that the group will soon read `count` elements from `first`. Loads finish in order, so a
/// prefetch delays those after it. Call this before a long stretch of code without loads.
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
#if defined(TSNN_BACKEND_MMA) && !defined(TSNN_TF32)
    expectElements(weights.halves, offset / 8, count / 8);
#else
    expectElements(weights.values, offset / 4, count / 4);
#endif
}

#if defined(TSNN_BACKEND_MMA)
uint hiddenZero() { __intrinsic_asm "tsnn::hiddenZero()"; }
#endif

/// Returns `batch` in a way that the compiler cannot see through. The backward pass then computes again
/// whatever depends on it. Otherwise the compiler would keep the forward pass's results in registers.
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

/// Returns `index`, and makes the compiler compute it only once. It would otherwise fold the index's
/// terms into each use, and work them out again every time.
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
