// What C++ emitted for the CPU back end needs, after Slang's own prelude.
#pragma once

#include "cpu_math.h"
#include "cpu_products.h"

#if defined(TSNN_CHECKED)
#undef F32_log  // the C library's raises the flags that debug mode reads
#endif

namespace tsnn {

// Which replica of an Accumulator the running code adds to. The launcher sets it.
static thread_local uint32_t workerIndex;

static inline void drainInto(float* __restrict totals, float* __restrict sums) {
    for (int lane = 0; lane < kLanes; lane++) {
        totals[lane] += sums[lane];
        sums[lane] = 0;
    }
}

}  // namespace tsnn
