// The product of a layer for a thread that carries one sample.
//
// It reads a copy of the weights in which each matrix is whole columns, so that its SIMD instructions run
// over outputs. Each output's terms are added in the same order as in cpu_products.h.
#pragma once

#include "cpu_products.h"

namespace tsnn {

template <int In, int Out>
__attribute__((noinline)) static void forwardOneRow(const float* layer, bool bias, const float* x, float* y) {
    constexpr int kCount = padded(Out) / kWidth;
    Vector sums[kCount] = {};
    if (bias) __builtin_memcpy(sums, layer + padded(In) * padded(Out), sizeof sums);
    for (int i = 0; i < In; i++) {
        const Vector* column = (const Vector*)(layer + i * padded(Out));
        TSNN_UNROLL for (int v = 0; v < kCount; v++) sums[v] += x[i] * column[v];
    }
    __builtin_memcpy(y, sums, Out * sizeof(float));
}

}  // namespace tsnn
