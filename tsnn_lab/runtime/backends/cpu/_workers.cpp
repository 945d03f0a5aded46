// The threads that run CPU kernels. They outlive a launch, because a training step can be shorter
// than it takes to wake a sleeping thread.
//
// A launch is cut into slices of groups. Which thread runs a slice varies, but a slice always
// covers the same groups and adds to the same accumulator replica, so results repeat exactly.

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace {

using Kernel = void (*)(uint32_t firstGroup, uint32_t endGroup, uint32_t worker, void* arguments);

constexpr auto kSpinTime = std::chrono::microseconds(300);
// Kernels keep their tiles on the stack.
constexpr size_t kStackBytes = size_t(32) << 20;

// Subnormal arithmetic is slow on x86. The caller's own setting is put back afterwards.
struct FlushSubnormals {
#if defined(__SSE__)
    const unsigned saved = _mm_getcsr();
    FlushSubnormals() { _mm_setcsr(saved | 0x8040); }
    ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

struct Pool {
    // Written only while no slice is unclaimed or running.
    Kernel kernel = nullptr;
    void* arguments = nullptr;
    uint64_t groups = 0, slices = 0;

    std::atomic<uint32_t> unclaimed{0}, unfinished{0};
    std::mutex launching, sleeping;
    std::condition_variable work;
    uint32_t threads = 1;  // the caller is one

    bool runOneSlice() {
        uint32_t left = unclaimed.load();
        while (left > 0 && !unclaimed.compare_exchange_weak(left, left - 1)) {}
        if (left == 0) return false;
        const uint64_t slice = left - 1;
        FlushSubnormals flush;
        kernel(slice * groups / slices, (slice + 1) * groups / slices, slice, arguments);
        unfinished--;
        return true;
    }

    [[noreturn]] void serve() {
        for (;;) {
            while (runOneSlice()) {}
            const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;
            while (unclaimed == 0 && std::chrono::steady_clock::now() < bedtime) sched_yield();
            if (unclaimed > 0) continue;
            std::unique_lock<std::mutex> lock(sleeping);
            work.wait(lock, [this] { return unclaimed > 0; });
        }
    }

    // If a thread cannot be made, the others run its slices.
    void grow(uint32_t wanted) {
        for (; threads < wanted; threads++) {
            pthread_attr_t attributes;
            pthread_attr_init(&attributes);
            pthread_attr_setstacksize(&attributes, kStackBytes);
            pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
            pthread_t thread;
            pthread_create(&thread, &attributes,
                           [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); }, this);
            pthread_attr_destroy(&attributes);
        }
    }
};

// Never freed: its threads run until the process ends. A forked child has none, and starts anew.
Pool* pool = [] {
#ifndef _WIN32
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
    return new Pool;
}();

}  // namespace

extern "C" __attribute__((visibility("default")))
void tsnn_launch(Kernel kernel, void* arguments, uint32_t groups, uint32_t slices, uint32_t threads) {
    std::lock_guard<std::mutex> oneAtATime(pool->launching);
    pool->grow(threads);
    pool->kernel = kernel;
    pool->arguments = arguments;
    pool->groups = groups;
    pool->slices = slices;
    pool->unfinished = slices;
    {
        std::lock_guard<std::mutex> lock(pool->sleeping);
        pool->unclaimed = slices;
    }
    if (threads > 1) pool->work.notify_all();
    while (pool->runOneSlice()) {}
    while (pool->unfinished > 0) sched_yield();
}
