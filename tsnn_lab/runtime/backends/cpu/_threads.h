// Threads, locks, the clock and jumps, for _workers.cpp. They are declared here because no system
// header is read: see shaders/tsnn/backends/cpu_system.h.
#pragma once

// Room for any of the system's opaque types.
struct alignas(16) Opaque {
    char bytes[512];
};

#if defined(_WIN32)

// kernel32 passes some of these on to ntdll, and the linker can reach those only as imports.
#define IMPORTED __declspec(dllimport)
extern "C" {
IMPORTED void* CreateThread(void*, size_t, void* (*)(void*), void*, uint32_t, uint32_t*);
IMPORTED int CloseHandle(void*);
IMPORTED int SwitchToThread();
IMPORTED int QueryPerformanceCounter(int64_t*);
IMPORTED int QueryPerformanceFrequency(int64_t*);
IMPORTED void AcquireSRWLockExclusive(Opaque*);
IMPORTED void ReleaseSRWLockExclusive(Opaque*);
IMPORTED int SleepConditionVariableSRW(Opaque*, Opaque*, uint32_t, uint32_t);
IMPORTED void WakeAllConditionVariable(Opaque*);
IMPORTED __attribute__((returns_twice)) int __intrinsic_setjmp(Opaque*, void* frame);
[[noreturn]] IMPORTED void longjmp(Opaque*, int);
}

// Without a frame, the jump does not unwind the stack.
#define MARK_WAY_OUT(mark) __intrinsic_setjmp(&mark, nullptr)
[[noreturn]] static void jumpTo(Opaque& mark) { longjmp(&mark, 1); }

static bool startThread(void* (*run)(void*), void* argument, size_t stackBytes) {
    constexpr uint32_t kOnlyReserveStack = 0x10000;
    void* thread = CreateThread(nullptr, stackBytes, run, argument, kOnlyReserveStack, nullptr);
    return thread && CloseHandle(thread);
}

static void yieldThread() { SwitchToThread(); }

static double clockSeconds() {
    int64_t ticks, perSecond;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&perSecond);
    return double(ticks) / perSecond;
}

struct Monitor {
    Opaque mutex, condition;

    void reset() { mutex = condition = {}; }
    void lock() { AcquireSRWLockExclusive(&mutex); }
    void unlock() { ReleaseSRWLockExclusive(&mutex); }
    void wait() { SleepConditionVariableSRW(&condition, &mutex, ~0u, 0); }
    void wakeAll() { WakeAllConditionVariable(&condition); }
};

#else

struct Time {
    long seconds, nanoseconds;
};

#pragma GCC visibility push(default)
extern "C" {
int pthread_attr_init(Opaque*);
int pthread_attr_setstacksize(Opaque*, size_t);
int pthread_attr_destroy(Opaque*);
int pthread_create(void**, Opaque*, void* (*)(void*), void*);
int sched_yield();
int clock_gettime(int, Time*);
int pthread_mutex_init(Opaque*, void*);
int pthread_mutex_lock(Opaque*);
int pthread_mutex_unlock(Opaque*);
int pthread_cond_init(Opaque*, void*);
int pthread_cond_wait(Opaque*, Opaque*);
int pthread_cond_broadcast(Opaque*);
__attribute__((returns_twice)) int _setjmp(Opaque*);
[[noreturn]] void _longjmp(Opaque*, int);
}
#pragma GCC visibility pop

#define MARK_WAY_OUT(mark) _setjmp(&mark)
[[noreturn]] static void jumpTo(Opaque& mark) { _longjmp(&mark, 1); }

static bool startThread(void* (*run)(void*), void* argument, size_t stackBytes) {
    Opaque attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stackBytes);
    void* thread;
    const bool hasStarted = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return hasStarted;
}

static void yieldThread() { sched_yield(); }

static double clockSeconds() {
#if defined(__APPLE__)
    constexpr int kMonotonic = 6;
#else
    constexpr int kMonotonic = 1;
#endif
    Time now;
    clock_gettime(kMonotonic, &now);
    return now.seconds + 1e-9 * now.nanoseconds;
}

struct Monitor {
    Opaque mutex, condition;

    void reset() { pthread_mutex_init(&mutex, nullptr), pthread_cond_init(&condition, nullptr); }
    void lock() { pthread_mutex_lock(&mutex); }
    void unlock() { pthread_mutex_unlock(&mutex); }
    void wait() { pthread_cond_wait(&condition, &mutex); }
    void wakeAll() { pthread_cond_broadcast(&condition); }
};

#endif
