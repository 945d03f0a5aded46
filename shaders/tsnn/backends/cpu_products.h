// Matrix products for the CPU back end, in Clang's vector extensions.
//
// A tile is float[features][kLanes]. All three products are the same register-blocked loop: a few
// rows of broadcast scalars times a few vectors.
#pragma once

#include "cpu_lookahead.h"

namespace tsnn {

constexpr int kLanes = 32;  // as in launch.slang
constexpr int kBlock = 16;  // as in storage.slang

// The size of a block of the loop. Its sums, one row of vectors and one scalar must all fit in the
// vector registers.
#if defined(__AVX512F__)
constexpr int kWidth = 16, kVectors = 2, kRows = 8;
#elif defined(__AVX__)
constexpr int kWidth = 8, kVectors = 2, kRows = 6;
#elif defined(__aarch64__)
constexpr int kWidth = 4, kVectors = 4, kRows = 4;
#else
constexpr int kWidth = 4, kVectors = 2, kRows = 4;
#endif
constexpr int kSpan = kWidth * kVectors;

typedef float Vector __attribute__((vector_size(4 * kWidth), aligned(4), may_alias));
typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

#define TSNN_INLINE static inline __attribute__((always_inline))
#define TSNN_UNROLL _Pragma("GCC unroll 16")

template <class Tile>
constexpr int features = sizeof(Tile) / (sizeof(float) * kLanes);

constexpr int padded(int count) { return (count + kBlock - 1) / kBlock * kBlock; }

// Addresses a matrix as [row][step]: `Row` and `Step` floats apart inside a block, `RowBlock` and
// `StepBlock` floats from one block to the next.
template <int Row, int RowBlock, int Step, int StepBlock>
struct Strides {
    static constexpr int row(int i) { return i / kBlock * RowBlock + i % kBlock * Row; }
    static constexpr int step = Step, stepBlock = StepBlock;
};
template <int In>
using ByOutput = Strides<kBlock, kBlock * padded(In), 1, kBlock * kBlock>;
template <int In>
using ByInput = Strides<1, kBlock * kBlock, kBlock, kBlock * padded(In)>;
using ByFeature = Strides<kLanes, kLanes * kBlock, 1, kBlock>;

template <int Count>
struct Constant {
    static constexpr int value = Count;
};

// Splits `Count` rows from `start`, which must lie in one block, into groups of nearly equal size, and
// calls `work(first, Constant<rows>)` on each. A small group would have too few independent sums to
// keep the processor busy.
template <int Count, class Work>
TSNN_INLINE void inGroups(int start, Work work) {
    constexpr int kGroups = (Count + kRows - 1) / kRows, kSmall = Count / kGroups;
    constexpr int kInLarge = Count % kGroups * (kSmall + 1);
    _Pragma("GCC unroll 1") for (int row = 0; row < kInLarge; row += kSmall + 1)
        work(start + row, Constant<kSmall + (kInLarge > 0)>());
    _Pragma("GCC unroll 1") for (int row = kInLarge; row < Count; row += kSmall)
        work(start + row, Constant<kSmall>());
}

template <int Rows, class Work>
TSNN_INLINE void forRows(Work work) {
    _Pragma("GCC unroll 1") for (int block = 0; block < Rows / kBlock; block++)
        inGroups<kBlock>(block * kBlock, work);
    if constexpr (Rows % kBlock > 0) inGroups<Rows % kBlock>(Rows / kBlock * kBlock, work);
}

// sums[r][v] += scalars[r][s] * vectors[s][v] for s in [0, Count).
template <int Count, class Scalars, int VectorStride, int Rows, int Vectors>
TSNN_INLINE void multiplySteps(Vector (&sums)[Rows][Vectors], const float* scalars,
                               const float* vectors) {
    _Pragma("GCC unroll 4") for (int s = 0; s < Count; s++) {
        const Vector* factors = (const Vector*)(vectors + s * VectorStride);
        TSNN_UNROLL for (int r = 0; r < Rows; r++) {
            const float scalar = scalars[Scalars::row(r) + s * Scalars::step];
            TSNN_UNROLL for (int v = 0; v < Vectors; v++) sums[r][v] += scalar * factors[v];
        }
    }
}

template <int Steps, class Scalars, int VectorStride, int Rows, int Vectors>
TSNN_INLINE void multiply(Vector (&sums)[Rows][Vectors], const float* scalars,
                          const float* vectors) {
    _Pragma("GCC unroll 1") for (int block = 0; block < Steps / kBlock; block++) {
        multiplySteps<kBlock, Scalars, VectorStride>(sums, scalars, vectors);
        scalars += Scalars::stepBlock;
        vectors += kBlock * VectorStride;
    }
    multiplySteps<Steps % kBlock, Scalars, VectorStride>(sums, scalars, vectors);
}

// Rows [first, first + Rows) of `y = matrix x + start`, where start is y itself or `biases`.
template <int Rows, int Steps, class Matrix, bool Accumulate>
TSNN_INLINE void productRows(int first, const float* matrix, const float* biases, const float* x,
                             float* y) {
    _Pragma("GCC unroll 1") for (int lane = 0; lane < kLanes; lane += kSpan) {
        Vector sums[Rows][kVectors];
        float* target = y + first * kLanes + lane;
        TSNN_UNROLL for (int r = 0; r < Rows; r++) TSNN_UNROLL for (int v = 0; v < kVectors; v++)
            sums[r][v] = Accumulate ? ((Vector*)(target + r * kLanes))[v]
                                    : Vector{} + (biases ? biases[first + r] : 0.0f);
        multiply<Steps, Matrix, kLanes>(sums, matrix + Matrix::row(first), x + lane);
        TSNN_UNROLL for (int r = 0; r < Rows; r++) TSNN_UNROLL for (int v = 0; v < kVectors; v++)
            ((Vector*)(target + r * kLanes))[v] = sums[r][v];
    }
}

template <int Rows, int Steps, class Matrix, bool Accumulate>
__attribute__((noinline)) static void product(const float* matrix, const float* biases,
                                              const float* x, float* y) {
    forRows<Rows>([&](int first, auto rows) {
        productRows<rows.value, Steps, Matrix, Accumulate>(first, matrix, biases, x, y);
    });
}

template <class X, class Y>
TSNN_INLINE void forward(const float* layer, bool bias, const X* x, Y* y) {
    constexpr int In = features<X>, Out = features<Y>;
    const float* biases = bias ? layer + padded(In) * padded(Out) : nullptr;
    product<Out, In, ByOutput<In>, false>(layer, biases, (const float*)x, (float*)y);
}

template <class X, class Y>
TSNN_INLINE void addInputGradient(const float* layer, const Y* dy, X* dx) {
    constexpr int In = features<X>, Out = features<Y>;
    product<In, Out, ByInput<In>, true>(layer, nullptr, (const float*)dy, (float*)dx);
}

// Rows [first, first + Rows) of one column of blocks of the weight gradient.
template <int Rows, int In>
TSNN_INLINE void outerProductRows(int first, float* column, const float* dy, const float* samples) {
    constexpr int Vectors = kBlock / kWidth < kVectors ? kBlock / kWidth : kVectors;
    _Pragma("GCC unroll 1") for (int input = 0; input < kBlock; input += Vectors * kWidth) {
        Vector sums[Rows][Vectors] = {};
        multiply<kLanes, ByFeature, kBlock>(sums, dy + first * kLanes, samples + input);
        float* target = column + ByOutput<In>::row(first) + input;
        TSNN_UNROLL for (int r = 0; r < Rows; r++) TSNN_UNROLL for (int v = 0; v < Vectors; v++)
            ((Vector*)(target + r * kBlock))[v] += sums[r][v];
    }
}

// samples[lane][i] = x[i][lane] for up to one block of features, with zeros after them.
TSNN_INLINE void transposeBlock(const float* x, int count, float (&samples)[kLanes][kBlock]) {
    for (int i = 0; i < kBlock; i += 4)
        for (int lane = 0; lane < kLanes; lane += 4) {
            Quad in[4];
            TSNN_UNROLL for (int r = 0; r < 4; r++)
                in[r] = i + r < count ? *(const Quad*)(x + (i + r) * kLanes + lane) : Quad{};
            TSNN_UNROLL for (int c = 0; c < 4; c++)
                *(Quad*)&samples[lane + c][i] = Quad{in[0][c], in[1][c], in[2][c], in[3][c]};
        }
}

TSNN_INLINE Quad addPairs(Quad a, Quad b) {
    return Quad{a[0], a[2], b[0], b[2]} + Quad{a[1], a[3], b[1], b[3]};
}

// totals[row] += the sum over the lanes of x[row], four rows at a time. `totals` is padded.
template <int Rows>
TSNN_INLINE void addRowSums(float* totals, const float* x) {
    for (int row = 0; row < Rows; row += 4) {
        Quad sums[4] = {};
        TSNN_UNROLL for (int r = 0; r < 4; r++) {
            if (Rows % 4 && row + r >= Rows) continue;
            const Vector* values = (const Vector*)(x + (row + r) * kLanes);
            Vector sum = values[0];
            TSNN_UNROLL for (int v = 1; v < kLanes / kWidth; v++) sum += values[v];
            TSNN_UNROLL for (int i = 0; i < kWidth; i += 4)
                sums[r] += Quad{sum[i], sum[i + 1], sum[i + 2], sum[i + 3]};
        }
        *(Quad*)(totals + row) += addPairs(addPairs(sums[0], sums[1]), addPairs(sums[2], sums[3]));
    }
}

template <int In, int Out>
__attribute__((noinline)) static void outerProduct(float* layer, bool bias, const float* x,
                                                   const float* dy) {
    Lookahead& coming = lookahead;
    _Pragma("GCC unroll 1") for (int input = 0; input < In; input += kBlock) {
        alignas(64) float samples[kLanes][kBlock];
        transposeBlock(x + input * kLanes, In % kBlock ? In - input : kBlock, samples);
        float* column = layer + input * kBlock;
        forRows<Out>([&](int first, auto rows) {
            coming.fetchSome();
            outerProductRows<rows.value, In>(first, column, dy, samples[0]);
        });
    }
    if (bias) addRowSums<Out>(layer + padded(In) * padded(Out), dy);
}

template <class X, class Y>
TSNN_INLINE void addWeightGradient(float* layer, bool bias, const X* x, const Y* dy) {
    outerProduct<features<X>, features<Y>>(layer, bias, (const float*)x, (const float*)dy);
}

}  // namespace tsnn
