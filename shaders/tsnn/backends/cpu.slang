// The CPU back end: register-blocked SIMD products over a thread's samples (cpu_products.h).

import tsnn.backends.contract;
__exported import tsnn.backends.float_tile;

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        Tile<Out> y;
#if defined(TSNN_ONE_ROW)
        forwardOneRow(In, Out, weights.halves, offset, Bias, x, y);
#else
        simdForward(weights.values, offset, Bias, x, y);
#endif
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
        simdInputGradient(weights.values, offset, dy, dx);
    }

    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy)
    {
        simdWeightGradient(gradients.sums, gradients.replicaStart() + offset, Bias, x, dy);
    }
}

void simdForward<X, Y>(StructuredBuffer<float4> values, uint offset, bool bias, __constref X x, out Y y)
{
    __intrinsic_asm "tsnn::forward((const float*)$0.data + $1, $2, $3, $4)";
}

void forwardOneRow<X, Y>(constexpr int inputs, constexpr int outputs, StructuredBuffer<uint4> columns, uint offset, bool bias,
                         __constref X x, out Y y)
{
    __intrinsic_asm "tsnn::forwardOneRow<$0, $1>((const float*)$2.data + $3, $4, (const float*)$5, (float*)$6)";
}

void simdInputGradient<X, Y>(StructuredBuffer<float4> values, uint offset, __constref Y dy, inout X dx)
{
    __intrinsic_asm "tsnn::addInputGradient((const float*)$0.data + $1, $2, $3)";
}

void simdWeightGradient<X, Y>(RWByteAddressBuffer sums, uint offset, bool bias, __constref X x, __constref Y dy)
{
    __intrinsic_asm "tsnn::addWeightGradient((float*)$0.data + $1, $2, $3, $4)";
}

/// Adds every thread's `value` to one sum.
void addOverGroup(Accumulator accumulator, uint index, float value)
{
    accumulator.add(index, value);
}

/// This back end reads the master values and keeps no copy.
void storeHalfCopy(RWByteAddressBuffer halves, uint index, float value) {}
