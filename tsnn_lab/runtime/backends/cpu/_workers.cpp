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
#include <csetjmp>
#include <cstdint>
#include <mutex>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace {

using Kernel = void (*)(uint32_t firstGroup, uint32_t endGroup, uint32_t worker, void* arguments);

using Clock = std::chrono::steady_clock;

constexpr auto kSignalPeriod = std::chrono::milliseconds(20);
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

// What a launch with the user's code needs, to end early. `Watch` in _device.py mirrors it.
struct Watch {
    void* (*releasePython)();
    void (*acquirePython)(void*);
    int (*checkSignals)();
    uint32_t loopSeconds;  // zero in Python's main thread, where an interrupt can end a loop
    uint32_t isDeep;       // whether the kernel may need more stack than the caller has
    std::atomic<uint32_t> fault;
    uint32_t site, index, count;
};

// The faults of shaders/tsnn/backends/guards.h, and one for an exception that Python now holds.
constexpr uint32_t kEndlessLoop = 4, kInterrupted = 5;

thread_local Watch* watched;
thread_local std::jmp_buf wayOut;
thread_local Clock::time_point loopingSince, nextSignalCheck;
thread_local void* pythonThread;  // null in a worker

// Runs Python's signal handlers now and then.
bool isStopped(Watch& watch) {
    if (pythonThread && !watch.loopSeconds && !watch.fault && Clock::now() > nextSignalCheck) {
        watch.acquirePython(pythonThread);
        if (watch.checkSignals() < 0) watch.fault = kInterrupted;
        watch.releasePython();
        nextSignalCheck = Clock::now() + kSignalPeriod;
    }
    return watch.fault != 0;
}

struct Pool {
    // Written only while no slice is unclaimed or running.
    Kernel kernel = nullptr;
    void* arguments = nullptr;
    uint64_t groups = 0, slices = 0;
    Watch* watch = nullptr;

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
        const uint32_t first = slice * groups / slices, end = (slice + 1) * groups / slices;
        if (watch) runWatched(first, end, slice);
        else kernel(first, end, slice, arguments);
        unfinished--;
        return true;
    }

    void runWatched(uint32_t first, uint32_t end, uint32_t slice) {
        watched = watch;
        if (setjmp(wayOut)) return;
        for (uint32_t group = first; group < end && !isStopped(*watch); group++) {
            loopingSince = {};
            kernel(group, group + 1, slice, arguments);
        }
    }

    [[noreturn]] void serve() {
        for (;;) {
            while (runOneSlice()) {}
            const auto bedtime = Clock::now() + kSpinTime;
            while (unclaimed == 0 && Clock::now() < bedtime) sched_yield();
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

#define EXPORTED extern "C" __attribute__((visibility("default")))

// `watch` is null for a kernel without the user's code.
EXPORTED void tsnn_launch(Kernel kernel, void* arguments, uint32_t groups, uint32_t slices,
                          uint32_t threads, Watch* watch) {
    const bool helps = !(watch && watch->isDeep);
    std::lock_guard<std::mutex> oneAtATime(pool->launching);
    pool->grow(threads + !helps);
    pool->kernel = kernel;
    pool->arguments = arguments;
    pool->groups = groups;
    pool->slices = slices;
    pool->watch = watch;
    pool->unfinished = slices;
    {
        std::lock_guard<std::mutex> lock(pool->sleeping);
        pool->unclaimed = slices;
    }
    if (threads > 1 || !helps) pool->work.notify_all();
    while (helps && pool->runOneSlice()) {}
    while (pool->unfinished > 0) {
        if (watch) isStopped(*watch);
        sched_yield();
    }
}

// Called with Python's lock held, so that ctypes raises the exception of a signal handler.
EXPORTED void tsnn_launch_watched(Kernel kernel, void* arguments, uint32_t groups, uint32_t slices,
                                  uint32_t threads, Watch* watch) {
    pythonThread = watch->releasePython();
    nextSignalCheck = Clock::now() + kSignalPeriod;
    tsnn_launch(kernel, arguments, groups, slices, threads, watch);
    watch->acquirePython(pythonThread);
}

// Keeps the launch's first fault, and leaves the kernel.
EXPORTED void tsnn_fail(uint32_t fault, uint32_t site, uint32_t index, uint32_t count) {
    uint32_t none = 0;
    if (watched->fault.compare_exchange_strong(none, fault)) {
        watched->site = site;
        watched->index = index;
        watched->count = count;
    }
    std::longjmp(wayOut, 1);
}

// Called every few hundred turns of a loop.
EXPORTED void tsnn_poll(uint32_t site) {
    if (isStopped(*watched)) std::longjmp(wayOut, 1);
    if (!watched->loopSeconds) return;
    const auto now = Clock::now();
    if (loopingSince == Clock::time_point{}) loopingSince = now;
    if (now - loopingSince > std::chrono::seconds(watched->loopSeconds)) tsnn_fail(kEndlessLoop, site, 0, 0);
}
