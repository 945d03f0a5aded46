// Memory that a thread will soon read. The weight gradient's products prefetch a little of it
// between their blocks of arithmetic, which hides the wait that asking for it all at once causes.
#pragma once

#include <algorithm>

namespace tsnn {

// A stack that forgets its oldest entries, so that a small network, which fetches less than is
// added, still fetches only for the coming samples.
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
            waiting = std::min(waiting + 1, kCapacity);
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
