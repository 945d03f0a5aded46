// The PTX instructions that wgmma.slang uses. They need the target sm_90a.
#pragma once

#include "mma_prelude.cuh"

namespace tsnn {

// Describes 8x8 matrices in shared memory from `row` of `address`, unswizzled. The next along the
// inputs is 8 rows of 16 bytes on, and the next along the outputs 16.
TSNN_DEVICE unsigned long long describe(unsigned address, unsigned row) {
    return 16ull << 32 | (8u << 16 | (address & 0x3ffff) >> 4) + row;
}

#define TSNN_WORDS(use, v) use(v.x), use(v.y), use(v.z), use(v.w)

#define TSNN_WIDE_PRODUCT(use, adds)                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f16.f16.f16 "                                      \
                 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20, "        \
                 adds ", 1, 1, 0;"                                                                          \
                 : TSNN_WORDS(use, sums[0]), TSNN_WORDS(use, sums[1]), TSNN_WORDS(use, sums[2]),            \
                   TSNN_WORDS(use, sums[3])                                                                 \
                 : TSNN_WORDS("r", a), "l"(describe(address, row)))

#define TSNN_NARROW_PRODUCT(use, adds)                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f16.f16.f16 {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, "    \
                 adds ", 1, 1, 0;"                                                                          \
                 : TSNN_WORDS(use, sums[block]) : TSNN_WORDS("r", a), "l"(describe(address, row + 32 * block)))

template <size_t Blocks>
TSNN_DEVICE void addProduct(uint4 (&sums)[Blocks], uint4 a, unsigned address, unsigned row, bool adds) {
    if constexpr (Blocks == 4) {
        if (adds) TSNN_WIDE_PRODUCT("+r", "1");
        else TSNN_WIDE_PRODUCT("=r", "0");
    } else {
#pragma unroll
        for (int block = 0; block < Blocks; block++) {
            if (adds) TSNN_NARROW_PRODUCT("+r", "1");
            else TSNN_NARROW_PRODUCT("=r", "0");
        }
    }
}

TSNN_DEVICE void beginProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TSNN_DEVICE void finishProducts() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// The matrix unit sees ordinary stores to shared memory only after this fence.
TSNN_DEVICE void finishHolding() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

}  // namespace tsnn
