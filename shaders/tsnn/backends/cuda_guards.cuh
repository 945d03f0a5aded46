// CUDA's part of guards.h. A thread cannot just stop at a fault: a trap would leave the CUDA context
// unusable, and the group's other threads may be waiting for it at a barrier. So it records the fault
// and runs on, and from then on every long loop ends early.
#pragma once

// The first fault, its site, index and count, and the seconds that a function may loop for.
// The host reads and resets it, and sets a fault to interrupt a launch.
extern "C" { __device__ unsigned tsnn_guard[5]; }

#define TSNN_INLINE __device__ __forceinline__
#define TSNN_ANY_exp F32_exp
#define TSNN_ANY_sin F32_sin
#define TSNN_ANY_cos F32_cos

namespace tsnn {

TSNN_INLINE void fail(Fault fault, unsigned site, int index, unsigned count) {
    if (atomicCAS(tsnn_guard, kNoFault, fault) != kNoFault) return;
    tsnn_guard[1] = site;
    tsnn_guard[2] = index;
    tsnn_guard[3] = count;
}

TSNN_INLINE bool goesOn(unsigned site, unsigned long long& began) {
    const volatile unsigned* guard = tsnn_guard;
    if (guard[0] != kNoFault) return false;
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    if (began == 0) began = nanoseconds;
    if ((long long)(nanoseconds - began) < guard[4] * 1000000000ll) return true;
    fail(kEndlessLoop, site, 0, 0);
    return false;
}

}  // namespace tsnn
