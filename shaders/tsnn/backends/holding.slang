// Lets a back end copy a network's weights to shared memory once, for all the rounds of a launch.

#if defined(TSNN_HELD_WEIGHTS)
import tsnn.backends.wgmma;
#endif

/// Whether a kernel must hand its network to the back end before its first round. It does that by
/// running the network once, on anything, between `setHolding(true)` and `setHolding(false)`.
#if defined(TSNN_HELD_WEIGHTS)
static const bool kHoldsWeights = true;
#else
static const bool kHoldsWeights = false;
#endif

void setHolding(bool isHolding)
{
#if defined(TSNN_HELD_WEIGHTS)
    gIsHolding = isHolding;
    if (!isHolding)
        finishHolding();
#endif
}
