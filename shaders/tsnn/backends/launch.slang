// How samples map to threads. Define one of TSNN_BACKEND_CPU, TSNN_BACKEND_MMA, TSNN_BACKEND_COOPMAT
// and TSNN_BACKEND_COOPVEC, or none for the portable back end.

#if defined(TSNN_BACKEND_CPU) && defined(TSNN_ONE_ROW)
static const int kLanes = 1;
static const int kGroupThreads = 1;
#elif defined(TSNN_BACKEND_CPU)
/// Samples that one thread carries. Loops over them become SIMD instructions.
static const int kLanes = 32;
/// Threads in a group: the argument of `numthreads` in every kernel that runs a network.
static const int kGroupThreads = 1;
#elif defined(TSNN_BACKEND_MMA) && defined(TSNN_WARPS)
static const int kLanes = 1;
static const int kGroupThreads = 32 * TSNN_WARPS;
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

/// Neighbouring threads that carry the same sample: 1, or with the mma back end 2 or 4. See team.slang.
#if defined(TSNN_BACKEND_MMA) && defined(TSNN_TEAM)
static const int kTeam = TSNN_TEAM;
#else
static const int kTeam = 1;
#endif

/// This thread's index in its group, which the matrix products need deep inside a network.
static uint gThreadInGroup = 0;

#if defined(TSNN_BACKEND_MMA)
static uint gWarpInGroup = 0;

uint beginWarp(uint threadInGroup) { __intrinsic_asm "tsnn::beginWarp($0)"; }
#endif

/// Call first in a kernel that runs a network. Returns the index of the thread's first sample.
///
/// Networks synchronise their group, so a thread past the last sample must run on, masked.
uint beginThread(uint3 dispatchThread)
{
    gThreadInGroup = dispatchThread.x % kGroupThreads;
#if defined(TSNN_BACKEND_CPU)
    __requirePrelude("#include \"tsnn/backends/cpu_prelude.h\"\n");
#elif defined(TSNN_BACKEND_MMA)
    __requirePrelude("#include \"tsnn/backends/mma_prelude.cuh\"\n");
    gWarpInGroup = beginWarp(gThreadInGroup);
#endif
    return dispatchThread.x / kTeam * kLanes;
}
