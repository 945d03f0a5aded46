// The CPU's part of guards.h. A fault, or an interrupt, jumps out of the kernel.
#pragma once

// The host points these at functions of runtime/backends/cpu/_workers.cpp.
TSNN_EXPORTED void (*tsnn_fail)(unsigned fault, unsigned site, int index, unsigned count) = nullptr;
TSNN_EXPORTED void (*tsnn_poll)(unsigned site) = nullptr;

#define TSNN_INLINE inline __attribute__((always_inline))

namespace tsnn {

[[noreturn]] TSNN_INLINE void fail(Fault fault, unsigned site, int index, unsigned count) {
    tsnn_fail(fault, site, index, count);
    __builtin_unreachable();
}

TSNN_INLINE bool goesOn(unsigned site, unsigned long long&) {
    tsnn_poll(site);
    return true;
}

// The same angle, near enough to zero for the sine of cpu_math.h.
TSNN_INLINE float reduced(float x) {
    const double turns = x * 0.15915494309189535;
    return float((turns - __builtin_rint(turns)) * 6.283185307179586);
}

}  // namespace tsnn

// The functions of cpu_math.h, extended to all floats for the user's code. The library's own arguments
// stay in the narrower range.
#define TSNN_ANY_sin(x) F32_sin(tsnn::reduced(x))
#define TSNN_ANY_cos(x) F32_cos(tsnn::reduced(x))
#define TSNN_ANY_exp(x) [](float power) { \
    const float scale = tsnn::pick(power > 88, 7.3890561f, tsnn::pick(power < -87, 0, 1)); \
    return F32_exp(power - tsnn::pick(power > 88, 2, 0)) * scale; }(x)

#if !defined(TSNN_CHECKED)
// Keeps a library function safe from an index that the user's code gave it.
#define SLANG_BOUND_CHECK_FIXED_ARRAY(i, count) i = size_t(i) < count ? i : 0;
#endif
