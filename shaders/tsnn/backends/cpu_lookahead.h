// Addresses that a thread will soon read. Prefetching them all at once would stall the thread, so the
// weight gradient's products prefetch a few between their blocks of arithmetic.
#pragma once

#include "cpu_thread.h"

namespace tsnn {

// A stack that drops its oldest entries. A small network prefetches fewer addresses than are added, and
// it should spend those on the coming samples.
class Lookahead {
    static constexpr uint32_t kPortion = 16, kCapacity = 256;
    const void* portions[kCapacity][kPortion];
    uint32_t top, waiting;

public:
    template <class T, class Indices>
    void add(const T* base, const Indices& indices) {
        for (uint32_t first = 0; first < sizeof indices / sizeof(uint32_t); first += kPortion) {
            const uint32_t* __restrict part = (const uint32_t*)&indices + first;
            const void** __restrict portion = portions[top++ % kCapacity];
            for (uint32_t i = 0; i < kPortion; i++) portion[i] = base + part[i];
            waiting = lesser(waiting + 1, kCapacity);
        }
    }

    void fetchSome() {
        if (waiting == 0) return;
        waiting--;
        for (const void* address : portions[--top % kCapacity]) __builtin_prefetch(address, 0, 2);
    }
};

static thread_local Lookahead lookahead;

}  // namespace tsnn
