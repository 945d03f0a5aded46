// With TSNN_ROUNDS, a CUDA launch has only as many groups as run at once, and each takes one set of
// samples after another. It can then keep weights, or their gradients, from round to round.
// Otherwise there is one round.

import tsnn.backends.launch;

#if defined(TSNN_ROUNDS)
static bool gIsLastRound = true;

uint groupInLaunch() { __intrinsic_asm "(blockIdx.x)"; }
uint groupsInLaunch() { __intrinsic_asm "(gridDim.x)"; }
#endif

/// `for (var round = Round.of(beginThread(thread), count); round.begin(); round.advance())`
struct Round
{
    /// The thread's first sample.
    uint first;
    /// Samples from the group's first to the end of the launch.
    int remaining;

    [ForceInline]
    static Round of(uint first, uint samples)
    {
#if defined(TSNN_ROUNDS)
        return { first, int(samples - groupInLaunch() * (kGroupThreads / kTeam)) };
#else
        return { first, 1 };
#endif
    }

    /// Samples from one round to the next.
    property int stride
    {
#if defined(TSNN_ROUNDS)
        get { return int(groupsInLaunch() * (kGroupThreads / kTeam)); }
#else
        get { return 1; }
#endif
    }

    /// Starts the round, and returns false if no samples are left for it.
    [ForceInline]
    bool begin()
    {
#if defined(TSNN_ROUNDS)
        gIsLastRound = remaining <= stride;
#endif
        return remaining > 0;
    }

    [mutating]
    [ForceInline]
    void advance()
    {
        first += stride;
        remaining -= stride;
    }
}
