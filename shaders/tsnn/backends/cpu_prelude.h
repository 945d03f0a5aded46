// What C++ emitted for the CPU back end needs, after Slang's own prelude.
#pragma once

#include "cpu_math.h"
#include "cpu_one_row.h"
#include "cpu_products.h"

#if defined(TSNN_CHECKED)
#undef F32_log  // the C library's raises the flags that debug mode reads
#endif

namespace tsnn {

static inline void drainInto(float* __restrict totals, float* __restrict sums) {
    for (int lane = 0; lane < kLanes; lane++) {
        totals[lane] += sums[lane];
        sums[lane] = 0;
    }
}

static inline void atomicAddPair(uint64_t* pair, float x, float y) {
    typedef float Pair __attribute__((vector_size(8)));
    uint64_t seen = __atomic_load_n(pair, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(pair, &seen, __builtin_bit_cast(uint64_t, __builtin_bit_cast(Pair, seen) + Pair{x, y}),
                                        true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}

// See stash.slang.
template <class T>
static inline T* stashSlot(uint32_t slot) { return threadMemory<T, struct Stash>(slot + 1) + slot; }

template <class T>
static inline void stash(uint32_t slot, const T* value) { *stashSlot<T>(slot) = *value; }

template <class T>
static inline void unstash(uint32_t slot, T* value) { *value = *stashSlot<T>(slot); }

}  // namespace tsnn
