// How samples map to threads. Define one of TSNN_BACKEND_CPU, TSNN_BACKEND_MMA and
// TSNN_BACKEND_COOPMAT, or none for the portable back end.

#if defined(TSNN_BACKEND_CPU)
/// Samples that one thread carries. Loops over them become SIMD instructions.
static const int kLanes = 32;
/// Threads in a group: the argument of `numthreads` in every kernel that runs a network.
static const int kGroupThreads = 1;
#elif defined(TSNN_BACKEND_MMA)
#if !defined(TSNN_WARPS)
#define TSNN_WARPS 4
#endif
#if !defined(TSNN_LANES)
#define TSNN_LANES 1
#endif
static const int kLanes = TSNN_LANES;
static const int kGroupThreads = 32 * TSNN_WARPS;
#elif defined(TSNN_BACKEND_COOPMAT)
static const int kLanes = 1;
static const int kGroupThreads = 4 * TSNN_SUBGROUP_SIZE;
#else
static const int kLanes = 1;
static const int kGroupThreads = 64;
#endif

/// Neighbouring threads that carry the same sample: 1, or with the mma back end 2 or 4. All of them
/// run the per-sample code, except where it shares its work out by `teamMember`.
#if defined(TSNN_BACKEND_MMA) && defined(TSNN_TEAM)
static const int kTeam = TSNN_TEAM;
#else
static const int kTeam = 1;
#endif

/// From the sample of one lane to that of the next. A warp's threads keep neighbouring samples.
#if defined(TSNN_BACKEND_MMA)
static const int kLaneStep = 32 / kTeam;
#else
static const int kLaneStep = 1;
#endif

/// This thread's index in its group, which the matrix products need deep inside a network.
static uint gThreadInGroup = 0;
#if defined(TSNN_BACKEND_MMA)
/// It comes from a shuffle, which tells the compiler that a branch on it cannot split a warp.
static uint gWarpInGroup = 0;
#endif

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
#if defined(TSNN_BACKEND_MMA)
    awaitLaunch0();
    gWarpInGroup = fromLane(gThreadInGroup / 32, 0, 32);
#endif
    let team = dispatchThread.x / kTeam;
    return kLanes == 1 ? team : team / kLaneStep * kLaneStep * kLanes + team % kLaneStep;
}

[ForceInline]
uint teamMember() { return kTeam == 1 ? 0 : gThreadInGroup % kTeam; }

/// How many members have work when there are `tasks` left, at least one.
[ForceInline]
uint busyMembers(uint tasks) { return kTeam == 1 ? 1 : min(tasks, kTeam); }

/// Another member's `value`. Every thread must call it.
[ForceInline]
float fromMember(float value, uint member)
{
#if defined(TSNN_BACKEND_MMA)
    if (kTeam > 1)
        return fromLane(value, member, kTeam);
#endif
    return value;
}

/// The sum of the members' values, the same for all of them. Every thread must call it.
[ForceInline]
float teamSum(float value)
{
#if defined(TSNN_BACKEND_MMA)
    [unroll]
    for (uint distance = 1; distance < kTeam; distance *= 2)
        value += fromLaneXor(value, distance);
#endif
    return value;
}

#if defined(TSNN_BACKEND_MMA)
void awaitLaunch0() { __intrinsic_asm "tsnn::awaitLaunch()"; }
T fromLane<T>(T value, uint lane, int width) { __intrinsic_asm "__shfl_sync(~0u, $0, $1, $2)"; }
float fromLaneXor(float value, uint mask) { __intrinsic_asm "__shfl_xor_sync(~0u, $0, $1)"; }
#endif
