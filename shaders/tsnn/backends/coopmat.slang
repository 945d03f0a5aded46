// The Vulkan back end for matrix units: VK_KHR_cooperative_matrix on half operands, four subgroups a group.

import tsnn.backends.contract;
__exported import tsnn.backends.coopmat_tile;

/// Shared memory for the gradients of a layer's outputs. Its inputs are in `gStage`.
groupshared uint4 gOutputStage[kGroupThreads * kStageRow];
/// One matrix of float32 sums for each subgroup, which waits here to be added to the gradient.
groupshared float gSums[4 * kSide * kSide];

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;
    static const int kIn = (In + kSide - 1) / kSide;
    static const int kOut = (Out + kSide - 1) / kSide;

    /// y += x W^T if `Forward`, and else y += x W.
    static void multiplyAdd<let Forward : bool, let From : int, let To : int>(
        Weights weights, uint offset, __constref Tile<From> x, inout Tile<To> y)
    {
        [unroll]
        for (int from = 0; from < Tile<From>.kBlocks; from++)
        {
            Left samples[kRowBlocks];
#if defined(TSNN_MATRIX_CONVERSIONS)
            [unroll]
            for (int row = 0; row < kRowBlocks; row++)
                samples[row] = asLeft(x.blocks[from * kRowBlocks + row]);
#else
            if (from % kStagedBlocks == 0)
                x.stage(from);
            [unroll]
            for (int row = 0; row < kRowBlocks; row++)
                samples[row] = Left.Load<kByRow>(gStage, stageWord(subgroupIndex() * kRowBlocks + row, from % kStagedBlocks), kStageRow);
#endif
            [unroll]
            for (int to = 0; to < Tile<To>.kBlocks; to++)
            {
                Right w;
                if (Forward)
                    w = Right.Load<kByColumn>(weights.halves, offset + Layout.index(to * kSide, from * kSide), kBlock);
                else
                    w = Right.Load<kByRow>(weights.halves, offset + Layout.index(from * kSide, to * kSide), kBlock);
                [unroll]
                for (int row = 0; row < kRowBlocks; row++)
                    y.blocks[to * kRowBlocks + row] = linalg.coopMatMulAdd<half, false>(samples[row], w, y.blocks[to * kRowBlocks + row]);
            }
        }
    }

    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        var y = Tile<Out>.zero();
        if (Bias)
        {
            // A stride of zero repeats the biases in every row.
            [unroll]
            for (int i = 0; i < kOut * kRowBlocks; i++)
                y.blocks[i] = Sums.Load<kByRow>(weights.halves, offset + Layout.kMatrixSize + i / kRowBlocks * kSide, 0);
        }
        multiplyAdd<true, In, Out>(weights, offset, x, y);
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
        multiplyAdd<false, Out, In>(weights, offset, dy, dx);
    }

    /// The subgroups pool their samples in shared memory and share out the blocks of the matrix.
    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy)
    {
        [unroll]
        for (int firstIn = 0; firstIn < kIn; firstIn += kStagedBlocks)
        {
            x.stage(firstIn);
            [unroll]
            for (int firstOut = 0; firstOut < kOut; firstOut += kStagedBlocks)
            {
                [unroll]
                for (int i = firstOut * kRowBlocks; i < min(firstOut + kStagedBlocks, kOut) * kRowBlocks; i++)
                    dy.blocks[i].Store<kByRow>(gOutputStage, stageWord(subgroupIndex() * kRowBlocks + i % kRowBlocks, i / kRowBlocks - firstOut), kStageRow);
                GroupMemoryBarrierWithGroupSync();
                // One more column of blocks multiplies by ones, which sums the biases' gradient.
                let inBlocks = min(kStagedBlocks, kIn - firstIn);
                let columns = inBlocks + int(Bias && firstIn == 0);
                let blocks = columns * min(kStagedBlocks, kOut - firstOut);
                // Every subgroup takes the same number of turns: lavapipe counts their barriers
                // as the group's.
                [loop]
                for (int turn = 0; turn < blocks; turn += 4)
                {
                    let block = min(turn + int(subgroupIndex()), blocks - 1);
                    let biases = block % columns == inBlocks;
                    let sums = stagedProduct(block % columns, block / columns, biases);
                    addBlock(gradients, offset, sums, firstIn + block % columns,
                             firstOut + block / columns, biases, turn + subgroupIndex() < blocks);
                }
                GroupMemoryBarrierWithGroupSync();
            }
        }
    }

    static FloatSums stagedProduct(int inSlot, int outSlot, bool biases)
    {
        var sums = FloatSums(0.0);
        [unroll]
        for (int samples = 0; samples < 4 * kRowBlocks; samples++)
        {
            var inputs = Right(1.0h);
            if (!biases)
                inputs = Right.Load<kByRow>(gStage, stageWord(samples, inSlot), kStageRow);
            let outputs = Left.Load<kByColumn>(gOutputStage, stageWord(samples, outSlot), kStageRow);
            sums = linalg.coopMatMulAdd<float, false>(outputs, inputs, sums);
        }
        return sums;
    }

    static void addBlock(Accumulator gradients, uint offset, FloatSums sums, int inBlock,
                         int outBlock, bool biases, bool wanted)
    {
        let start = subgroupIndex() * kSide * kSide;
        syncSubgroup();
        sums.Store<kByRow>(gSums, start, kSide);
        syncSubgroup();
        [unroll]
        for (int i = 0; i < kSide * kSide; i += kSubgroup)
        {
            let entry = i + gThreadInGroup % kSubgroup;
            let output = outBlock * kSide + entry / kSide;
            let input = inBlock * kSide + entry % kSide;
            if (wanted && output < Out && (biases ? entry % kSide == 0 : input < In))
                gradients.add(offset + (biases ? Layout.kMatrixSize + output : Layout.index(output, input)), gSums[start + entry]);
        }
    }
}

/// Adds every thread's `value` to one sum.
void addOverGroup(Accumulator accumulator, uint index, float value)
{
    let sum = WaveActiveSum(value);
    if (WaveIsFirstLane())
        accumulator.add(index, sum);
}

/// The half-precision copy is in the same order as the master values.
void storeHalfCopy(RWByteAddressBuffer halves, uint index, float value)
{
    halves.Store<half>(2 * index, half(value));
}
