// `warmCache` of hints.slang.
#pragma once

namespace tsnn {

// The prefetch instruction does not help. Copying a word of each sector to shared memory does, and no
// register has to wait for it.
template <class T>
static __device__ __forceinline__ void warmCache(const T* first, unsigned count) {
#if __CUDA_ARCH__ >= 800
    constexpr unsigned kSectorBytes = 32;
    __shared__ unsigned sink[32];
    const unsigned target = __cvta_generic_to_shared(sink + threadIdx.x % 32);
#pragma unroll 1
    for (unsigned at = kSectorBytes * threadIdx.x; at < count * unsigned(sizeof(T)); at += kSectorBytes * blockDim.x)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(target), "l"((const char*)first + at));
#endif
}

}  // namespace tsnn
