// Where a thread can leave values of its forward pass for its backward pass.
//
// A CPU reads a tile back from its cache sooner than it can compute it again. A GPU does not, and
// has no stash.

#if defined(TSNN_BACKEND_CPU)
static const bool kHasStash = true;
#else
static const bool kHasStash = false;
#endif

/// Keeps a value in a numbered slot. Each type has its own slots.
void stash<T>(uint slot, __constref T value)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "tsnn::stash($0, $1)";
#endif
}

void unstash<T>(uint slot, inout T value)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "tsnn::unstash($0, $1)";
#endif
}
