// All that a CPU kernel takes from the system. It comes first in every file that is compiled.
//
// No system header is read and no start-up code is linked, so a machine needs no development files,
// and a kernel is the same text on Linux, macOS and Windows. These functions are found in the C
// library that Python has already loaded.
#pragma once

#include <stddef.h>  // The compiler brings these two.
#include <stdint.h>

#if defined(_WIN32)
#define TSNN_EXPORTED extern "C" __declspec(dllexport)
#else
#define TSNN_EXPORTED extern "C" __attribute__((visibility("default")))
#endif

#pragma GCC visibility push(default)
extern "C" {
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
void* malloc(size_t);
void free(void*);
[[noreturn]] void abort();

#define TSNN_UNARY(name) double name(double); float name##f(float);
#define TSNN_BINARY(name) double name(double, double); float name##f(float, float);
TSNN_UNARY(sin) TSNN_UNARY(cos) TSNN_UNARY(tan) TSNN_UNARY(asin) TSNN_UNARY(acos) TSNN_UNARY(atan)
TSNN_UNARY(sinh) TSNN_UNARY(cosh) TSNN_UNARY(tanh) TSNN_UNARY(asinh) TSNN_UNARY(acosh) TSNN_UNARY(atanh)
TSNN_UNARY(exp) TSNN_UNARY(exp2) TSNN_UNARY(log) TSNN_UNARY(log2) TSNN_UNARY(log10) TSNN_UNARY(sqrt)
TSNN_UNARY(fabs) TSNN_UNARY(ceil) TSNN_UNARY(floor) TSNN_UNARY(round) TSNN_UNARY(trunc) TSNN_UNARY(rint)
TSNN_BINARY(pow) TSNN_BINARY(atan2) TSNN_BINARY(fmin) TSNN_BINARY(fmax) TSNN_BINARY(fmod) TSNN_BINARY(remainder)
double fma(double, double, double);
float fmaf(float, float, float);
double modf(double, double*);
float modff(float, float*);
double frexp(double, int*);
}
#pragma GCC visibility pop

// Windows has no float version of this one.
#define frexpf(x, exponent) frexp(x, exponent)
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define INFINITY __builtin_inff()
#define F64_asinh asinh  // Slang emits these three, but its prelude lacks them.
#define F64_acosh acosh
#define F64_atanh atanh
#define assert(condition) ((void)0)

// Slang's `[unroll]`. A loop over lanes becomes SIMD instructions only if no loop is left inside it.
#define SLANG_UNROLL _Pragma("unroll")

#if defined(_WIN32)
#include "cpu_windows.h"
#endif
