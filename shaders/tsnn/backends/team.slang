// A team is the kTeam threads that carry one sample, and each is a member of it. All of them run the
// per-sample code, except where that divides its work by `teamMember`. This shortens a step whose batch
// is too small to fill a GPU.

__exported import tsnn.backends.launch;

[ForceInline]
uint teamMember() { return kTeam == 1 ? 0 : gThreadInGroup % kTeam; }

/// How many members have work when there are `tasks` left, which is at least one.
[ForceInline]
uint busyMembers(uint tasks) { return kTeam == 1 ? 1 : min(tasks, kTeam); }

/// The `value` that another member of the team has. Every thread must call it.
[ForceInline]
T fromMember<T>(T value, uint member)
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
T fromLane<T>(T value, uint lane, int width) { __intrinsic_asm "__shfl_sync(~0u, $0, $1, $2)"; }
float fromLaneXor(float value, uint mask) { __intrinsic_asm "__shfl_xor_sync(~0u, $0, $1)"; }
#endif

/// Whether `value` may be true for any of the threads that must run a network with this one. They can skip
/// the network together if it is not. All of them must call it. On CUDA the whole group waits here.
bool anyAmongPartners(bool value)
{
#if defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "__syncthreads_or($0)";
#elif defined(TSNN_BACKEND_COOPMAT)
    return true;
#else
    return value;
#endif
}
