// Where a thread can leave values of its forward pass for its backward pass.
//
// A CPU reads a tile back from its cache sooner than it can compute it again. A GPU does not, and
// has no stash.

import tsnn.batch;

#if defined(TSNN_BACKEND_CPU)
static const bool kHasStash = true;
#else
static const bool kHasStash = false;
#endif

/// `batch`, hidden from CUDA's compiler. It then computes again what follows from it, where it would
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

#if defined(TSNN_BACKEND_MMA)
uint hiddenZero() { __intrinsic_asm "tsnn::hiddenZero()"; }
#endif

/// Each type has its own slots.
void stash<T>(uint slot, __constref T value)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "tsnn::stash($0, $1)";
#endif
}

void unstash<T>(uint slot, inout T value)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "tsnn::unstash($0, $1)";
#endif
}
