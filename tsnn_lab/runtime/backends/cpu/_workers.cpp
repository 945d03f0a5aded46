// The threads that run CPU kernels. They outlive a launch, because a training step can be shorter
// than it takes to wake a sleeping thread.
//
// A launch is cut into slices of groups. Which thread runs a slice varies, but a slice always
// covers the same groups and adds to the same accumulator replica, so results repeat exactly.

#include "_threads.h"

namespace {

using Kernel = void (*)(uint32_t firstGroup, uint32_t endGroup, uint32_t slice, uint32_t thread, void* arguments);

constexpr double kSignalSeconds = 0.02, kSpinSeconds = 300e-6;
// Kernels keep their tiles on the stack.
constexpr size_t kStackBytes = size_t(32) << 20;

// Subnormal arithmetic is slow. The caller's own setting is put back afterwards.
struct FlushSubnormals {
#if defined(__aarch64__)
    const uint64_t saved = __builtin_arm_rsr64("fpcr");
    FlushSubnormals() { __builtin_arm_wsr64("fpcr", saved | 1 << 24); }
    ~FlushSubnormals() { __builtin_arm_wsr64("fpcr", saved); }
#else
    const unsigned saved = __builtin_ia32_stmxcsr();
    FlushSubnormals() { __builtin_ia32_ldmxcsr(saved | 0x8040); }
    ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved); }
#endif
};

// What a launch with the user's code needs, to end early. `Watch` in _device.py mirrors it.
struct Watch {
    void* (*releasePython)();
    void (*acquirePython)(void*);
    int (*checkSignals)();
    uint32_t loopSeconds;  // zero in Python's main thread, where an interrupt can end a loop
    _Atomic uint32_t fault;
    uint32_t site, index, count;
};

// The faults of shaders/tsnn/backends/guards.h, and one for an exception that Python now holds.
constexpr uint32_t kEndlessLoop = 4, kInterrupted = 5;

thread_local Watch* watched;
thread_local Opaque wayOut;
thread_local double loopingSince, nextSignalCheck;
thread_local void* pythonThread;  // null in a worker

bool replace(_Atomic uint32_t& value, uint32_t& expected, uint32_t wanted) {
    return __c11_atomic_compare_exchange_strong(&value, &expected, wanted, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// Runs Python's signal handlers now and then.
bool isStopped(Watch& watch) {
    if (pythonThread && !watch.loopSeconds && !watch.fault && clockSeconds() > nextSignalCheck) {
        watch.acquirePython(pythonThread);
        if (watch.checkSignals() < 0) watch.fault = kInterrupted;
        watch.releasePython();
        nextSignalCheck = clockSeconds() + kSignalSeconds;
    }
    return watch.fault != 0;
}

// Its threads run until the process ends. The caller of a launch is thread 0.
struct Pool {
    // Written only while no slice is unclaimed or running.
    Kernel kernel;
    void* arguments;
    uint64_t groups, slices;
    Watch* watch;

    _Atomic uint32_t unclaimed, unfinished;
    Monitor launching, sleeping;
    uint32_t workers;

    bool runOneSlice(uint32_t thread) {
        uint32_t left = unclaimed;
        while (left > 0 && !replace(unclaimed, left, left - 1)) {}
        if (left == 0) return false;
        const uint64_t slice = left - 1;
        FlushSubnormals flush;
        const uint32_t first = slice * groups / slices, end = (slice + 1) * groups / slices;
        if (watch) runWatched(first, end, slice, thread);
        else kernel(first, end, slice, thread, arguments);
        unfinished--;
        return true;
    }

    void runWatched(uint32_t first, uint32_t end, uint32_t slice, uint32_t thread) {
        watched = watch;
        if (MARK_WAY_OUT(wayOut)) return;
        for (uint32_t group = first; group < end && !isStopped(*watch); group++) {
            loopingSince = 0;
            kernel(group, group + 1, slice, thread, arguments);
        }
    }

    [[noreturn]] void serve(uint32_t thread) {
        for (;;) {
            while (runOneSlice(thread)) {}
            const double bedtime = clockSeconds() + kSpinSeconds;
            while (unclaimed == 0 && clockSeconds() < bedtime) yieldThread();
            if (unclaimed > 0) continue;
            sleeping.lock();
            while (unclaimed == 0) sleeping.wait();
            sleeping.unlock();
        }
    }
} pool;

void* serve(void* thread) { pool.serve(uintptr_t(thread)); }

}  // namespace

// Call it before the first launch, and in a forked child, which has none of the threads.
TSNN_EXPORTED void tsnn_reset() {
    pool.workers = 0;
    pool.unclaimed = 0;
    pool.launching.reset();
    pool.sleeping.reset();
}

// `isDeep` says that the kernel may need more stack than the caller has, so only workers run it.
// `watch` is null for a kernel without the user's code. Returns 0 if no thread could run it.
TSNN_EXPORTED int tsnn_launch(Kernel kernel, void* arguments, uint32_t groups, uint32_t slices,
                              uint32_t threads, uint32_t isDeep, Watch* watch) {
    pool.launching.lock();
    // If a thread cannot be made, the others run its slices.
    while (pool.workers < threads - !isDeep && startThread(serve, (void*)uintptr_t(pool.workers + 1), kStackBytes))
        pool.workers++;
    const bool canRun = !isDeep || pool.workers > 0;
    if (canRun) {
        pool.kernel = kernel;
        pool.arguments = arguments;
        pool.groups = groups;
        pool.slices = slices;
        pool.watch = watch;
        pool.unfinished = slices;
        pool.sleeping.lock();
        pool.unclaimed = slices;
        pool.sleeping.unlock();
        if (threads > 1 || isDeep) pool.sleeping.wakeAll();
        while (!isDeep && pool.runOneSlice(0)) {}
        while (pool.unfinished > 0) {
            if (watch) isStopped(*watch);
            yieldThread();
        }
    }
    pool.launching.unlock();
    return canRun;
}

// Called with Python's lock held, so that ctypes raises the exception of a signal handler.
TSNN_EXPORTED int tsnn_launch_watched(Kernel kernel, void* arguments, uint32_t groups, uint32_t slices,
                                      uint32_t threads, uint32_t isDeep, Watch* watch) {
    pythonThread = watch->releasePython();
    nextSignalCheck = clockSeconds() + kSignalSeconds;
    const int hasRun = tsnn_launch(kernel, arguments, groups, slices, threads, isDeep, watch);
    watch->acquirePython(pythonThread);
    return hasRun;
}

// Keeps the launch's first fault, and leaves the kernel.
TSNN_EXPORTED void tsnn_fail(uint32_t fault, uint32_t site, uint32_t index, uint32_t count) {
    uint32_t none = 0;
    if (replace(watched->fault, none, fault)) {
        watched->site = site;
        watched->index = index;
        watched->count = count;
    }
    jumpTo(wayOut);
}

// Called every few hundred turns of a loop.
TSNN_EXPORTED void tsnn_poll(uint32_t site) {
    if (isStopped(*watched)) jumpTo(wayOut);
    if (!watched->loopSeconds) return;
    const double now = clockSeconds();
    if (loopingSince == 0) loopingSince = now;
    if (now - loopingSince > watched->loopSeconds) tsnn_fail(kEndlessLoop, site, 0, 0);
}
