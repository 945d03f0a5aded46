// The CUDA back end: `mma.sync` on half operands.

import tsnn.backends.contract;
import tsnn.backends.hints;
import tsnn.backends.mma_gradient;
import tsnn.backends.mma_intrinsics;
__exported import tsnn.backends.mma_tile;
#if defined(TSNN_HELD_WEIGHTS)
import tsnn.backends.wgmma;
#endif

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;

    /// This thread's part of a 16x16 block of weights, as the B operands of `mma` for outputs 0-7 (xy)
    /// and 8-15 (zw).
    static uint4 fragment(Weights weights, uint offset, int outBlock, int inBlock)
    {
        return loadReadOnly(weights.halves, offset / 8 + laneInWarp(), (outBlock * Layout.kInBlocks + inBlock) * 32);
    }

    /// The biases of a block of outputs, for every sample of a slice.
    static uint4 biases(Weights weights, uint offset, int outBlock)
    {
        let first = Layout.kMatrixSize / 8 + outBlock / 4 * 8 + outBlock % 2 * 4;
        let words = loadReadOnly(weights.halves, offset / 8 + laneInWarp() % 4, first);
        let own = outBlock % 4 < 2 ? words.xy : words.zw;
        return kFullSlices ? own.xxyy : own.xyyx;
    }

    /// `sums` plus `a` times the block whose B operands are `b`.
    static uint4 addProduct(uint4 sums, uint4 a, uint4 b)
    {
        return uint4(mmaHalf(a, b.xy, sums.xy), mmaHalf(a, b.zw, sums.zw));
    }

    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        Tile<Out> y;
        [unroll]
        for (int i = 0; i < kSlices * Layout.kOutBlocks; i++)
            y.operands[i % kSlices][i / kSlices] = Bias ? biases(weights, offset, i / kSlices) : uint4(0);
#if defined(TSNN_HELD_WEIGHTS)
        if (gIsHolding)
            HeldDense<In, Out, Bias>.hold(weights, offset);
        else
            HeldDense<In, Out, Bias>.forward(offset, x, y);
#else
        [unroll]
        for (int i = 0; i < Layout.kInBlocks * Layout.kOutBlocks; i++)
        {
            let inBlock = i / Layout.kOutBlocks;
            let outBlock = i % Layout.kOutBlocks;
            let w = fragment(weights, offset, outBlock, inBlock);
            [unroll]
            for (int slice = 0; slice < kSlices; slice++)
                y.operands[slice][outBlock] = addProduct(y.operands[slice][outBlock], x.operands[slice][inBlock], w);
        }
#endif
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
#if defined(TSNN_RELOAD)
        offset += hiddenZero();
#endif
        [unroll]
        for (int i = 0; i < Layout.kInBlocks * Layout.kOutBlocks; i++)
        {
            let outBlock = i / Layout.kInBlocks;
            let inBlock = i % Layout.kInBlocks;
            let w = fragment(weights, offset, outBlock, inBlock);
            let transposed = uint4(transpose8x8(w.x), transpose8x8(w.z), transpose8x8(w.y), transpose8x8(w.w));
            [unroll]
            for (int slice = 0; slice < kSlices; slice++)
                dx.operands[slice][inBlock] = addProduct(dx.operands[slice][inBlock], dy.operands[slice][outBlock], transposed);
        }
    }

    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy)
    {
        WeightGradients<In, Out, Bias, 1>.add(gradients, offset, 1, x, { dy });
    }
}

/// Adds every sample's `value` to one sum.
void addOverGroup(Accumulator accumulator, uint index, float value)
{
    [unroll]
    for (uint distance = 16; distance >= kTeam; distance /= 2)
        value += fromLaneXor(value, distance);
    if (laneInWarp() == 0)
        accumulator.add(index, value);
}

/// Writes the half-precision copy of the weight at `index`, in the order that `fragment` reads.
void storeHalfCopy(RWByteAddressBuffer halves, uint index, float value)
{
    let within = index % kLayerAlignment;
    let place = within % 32 / 4 * 8 + within / 32 * 4 + within % 4;
    storeLowHalf(halves, index - within + place, packHalves(float2(value, 0)));
}
