// How samples map to threads. Define one of TSNN_BACKEND_CPU, TSNN_BACKEND_MMA and
// TSNN_BACKEND_COOPMAT, or none for the portable back end.

#if defined(TSNN_BACKEND_CPU)
/// Samples that one thread carries. Loops over them become SIMD instructions.
static const int kLanes = 32;
/// Threads in a group: the argument of `numthreads` in every kernel that runs a network.
static const int kGroupThreads = 1;
#elif defined(TSNN_BACKEND_MMA)
static const int kLanes = 1;
static const int kGroupThreads = 128;
#elif defined(TSNN_BACKEND_COOPMAT)
static const int kLanes = 1;
static const int kGroupThreads = 4 * TSNN_SUBGROUP_SIZE;
#else
static const int kLanes = 1;
static const int kGroupThreads = 64;
#endif

/// This thread's index in its group, which the matrix products need deep inside a network.
static uint gThreadInGroup = 0;

/// Call first in a kernel that runs a network. Returns the index of the thread's first sample.
///
/// Networks synchronise their group, so a thread past the last sample must run on, masked.
uint beginThread(uint3 dispatchThread)
{
#if defined(TSNN_BACKEND_CPU)
    __requirePrelude("#include \"tsnn/backends/cpu_prelude.h\"\n");
#elif defined(TSNN_BACKEND_MMA)
    __requirePrelude("#include \"tsnn/backends/mma_prelude.cuh\"\n");
#endif
    gThreadInGroup = dispatchThread.x % kGroupThreads;
    return dispatchThread.x * kLanes;
}
