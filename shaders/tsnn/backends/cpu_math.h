// Branch-free elementary functions. A call into libm would stop a loop over lanes from becoming
// SIMD instructions, so these replace the ones that Slang's C++ prelude names.
// Each is within a few float32 ulps over the range that its comment gives.
#pragma once

#include "cpu_thread.h"

namespace tsnn {

static inline float fromBits(int32_t bits) { return __builtin_bit_cast(float, bits); }
static inline int32_t toBits(float x) { return __builtin_bit_cast(int32_t, x); }

// A chain of `?:` can become branches that the vectoriser cannot undo.
static inline float pick(bool first, float a, float b) {
    const int32_t mask = -int32_t(first);
    return fromBits((toBits(a) & mask) | (toBits(b) & ~mask));
}

// A NaN in the first argument comes through, so that a diverged step is noticed.
static inline float minimum(float a, float b) { return pick(b < a, b, a); }
static inline float maximum(float a, float b) { return pick(b > a, b, a); }

// Adding this rounds a float below 2^22 to an integer, which the low bits of the sum then hold.
constexpr float kRounder = 12582912.0f;
// ln 2 in two parts. Multiples of the first are exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

// Saturates outside [-87, 88].
static inline float exponential(float x) {
    x = minimum(maximum(x, -87.0f), 88.0f);
    const float rounded = x * 1.44269504f + kRounder;
    const float n = rounded - kRounder;
    const float r = x - n * kLn2High - n * kLn2Low;
    float series = 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r + 1.0f;
    series = series * r + 1.0f;
    return series * fromBits(int32_t((uint32_t(toBits(rounded)) + 127u) << 23));
}

// 1 + exp(-x), with x held to [-40, 40]. It takes half the instructions of the general function,
// because it clamps the bits as integers, and so loses a NaN.
static inline float onePlusDecay(float x) {
    const int32_t limit = toBits(40 * 1.44269504f);
    const uint32_t lowered = lesser(toBits(x * -1.44269504f), limit);
    const float power = fromBits(lesser(lowered, limit | 0x80000000u));
    const float rounded = power + (kRounder + 127);
    const float r = power - (rounded - (kRounder + 127));
    float series = 1.32647269e-03f;  // the minimax fit of 2^r
    series = series * r + 9.67151266e-03f;
    series = series * r + 5.55073374e-02f;
    series = series * r + 2.40222421e-01f;
    series = series * r + 6.93146978e-01f;
    series = series * r + 1.0f;
    return 1.0f + series * fromBits(int32_t(uint32_t(toBits(rounded)) << 23));
}

static inline float silu(float x) { return x / onePlusDecay(x); }

static inline float siluSlope(float x) {
    const float logistic = 1.0f / onePlusDecay(x);
    return logistic + x * logistic * (1.0f - logistic);
}

// For positive normal numbers. Zero gives -infinity and negative numbers NaN.
static inline float logarithm(float x) {
    const int32_t exponent = int32_t(uint32_t(toBits(x)) - 0x3f3504f3u) >> 23;  // of x / sqrt(1/2)
    const float mantissa = fromBits(int32_t(uint32_t(toBits(x)) - (uint32_t(exponent) << 23)));
    const float s = (mantissa - 1.0f) / (mantissa + 1.0f), s2 = s * s;
    const float series = 2.0f + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7 + s2 * (2.0f / 9))));
    const float result = s * series + float(exponent) * 0.693147181f;
    const float special = pick(x == 0.0f, -__builtin_inff(), pick(x < 0.0f, __builtin_nanf(""), x));
    return pick((x > 0.0f) & (x < __builtin_inff()), result, special);
}

// sin(x + shift * pi), with an absolute error of a few ulps of 1 for |x| up to 1e5.
static inline float shiftedSine(float x, float shift) {
    const float rounded = (x * 0.318309886f + shift) + kRounder;
    const float turns = (rounded - kRounder) - shift;
    const float r = x - turns * 3.140625f - turns * 9.67502594e-4f - turns * 1.50995799e-7f;
    const float r2 = r * r;
    float series = -1.0f / 39916800;
    series = series * r2 + 1.0f / 362880;
    series = series * r2 - 1.0f / 5040;
    series = series * r2 + 1.0f / 120;
    series = series * r2 - 1.0f / 6;
    const float sine = r + r * r2 * series;
    return fromBits(toBits(sine) ^ int32_t(uint32_t(toBits(rounded)) << 31));
}

}  // namespace tsnn

static inline float _slang_select(bool first, float a, float b) { return tsnn::pick(first, a, b); }

#define F32_min tsnn::minimum
#define F32_max tsnn::maximum
#define F32_exp tsnn::exponential
#define F32_log tsnn::logarithm
#define F32_sin(x) tsnn::shiftedSine(x, 0.0f)
#define F32_cos(x) tsnn::shiftedSine(x, 0.5f)
