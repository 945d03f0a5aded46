// `warmCache` of hints.slang.
#pragma once

namespace tsnn {

// Brings elements into the cache by copying one word of each 32-byte sector to shared memory, which no
// register has to wait for. The prefetch instruction gives no gain here.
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
