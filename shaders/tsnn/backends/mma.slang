// The CUDA back end: `mma.sync` on half operands, one sample a lane and four warps a group.

import tsnn.backends.contract;
import tsnn.backends.mma_intrinsics;
__exported import tsnn.backends.mma_tile;

/// Blocks of inputs, and of outputs, that the stage holds at once.
static const int kStageBlocks = 4;
/// Two halves of 1.
static const uint kPairOfOnes = 0x3c003c00u;

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;

    /// This lane's share of a block of weights: the B operands of outputs 0-7 (xy) and 8-15 (zw).
    static uint4 fragment(Weights weights, uint offset, int outBlock, int inBlock)
    {
        return loadReadOnly(weights.halves, offset / 8 + laneInWarp() + (outBlock * Layout.kInBlocks + inBlock) * 32);
    }

    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        Tile<Out> y;
        [unroll]
        for (int outBlock = 0; outBlock < Layout.kOutBlocks; outBlock++)
        {
            var bias = float4(0);
            if (Bias)
                bias = loadReadOnly(weights.values, (offset + Layout.kMatrixSize) / 4 + laneInWarp() % 4 + outBlock * 4);
            uint2 low[2] = { uint2(packHalves(bias.xy)), uint2(packHalves(bias.xy)) };
            uint2 high[2] = { uint2(packHalves(bias.zw)), uint2(packHalves(bias.zw)) };
            [unroll]
            for (int inBlock = 0; inBlock < Layout.kInBlocks; inBlock++)
            {
                let w = fragment(weights, offset, outBlock, inBlock);
                [unroll]
                for (int m = 0; m < 2; m++)
                {
                    low[m] = mmaHalf(x.operand(m, inBlock), w.xy, low[m]);
                    high[m] = mmaHalf(x.operand(m, inBlock), w.zw, high[m]);
                }
            }
            [unroll]
            for (int m = 0; m < 2; m++)
            {
                y.quads[2 * m][outBlock] = uint2(low[m].x, high[m].x);
                y.quads[2 * m + 1][outBlock] = uint2(low[m].y, high[m].y);
            }
        }
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
        [unroll]
        for (int inBlock = 0; inBlock < Layout.kInBlocks; inBlock++)
        {
            uint4 sums[2] = { dx.operand(0, inBlock), dx.operand(1, inBlock) };
            [unroll]
            for (int outBlock = 0; outBlock < Layout.kOutBlocks; outBlock++)
            {
                let w = fragment(weights, offset, outBlock, inBlock);
                let low = uint2(transpose8x8(w.x), transpose8x8(w.z));
                let high = uint2(transpose8x8(w.y), transpose8x8(w.w));
                [unroll]
                for (int m = 0; m < 2; m++)
                    sums[m] = uint4(mmaHalf(dy.operand(m, outBlock), low, sums[m].xy),
                                    mmaHalf(dy.operand(m, outBlock), high, sums[m].zw));
            }
            [unroll]
            for (int m = 0; m < 2; m++)
            {
                dx.quads[2 * m][inBlock] = sums[m].xz;
                dx.quads[2 * m + 1][inBlock] = sums[m].yw;
            }
        }
    }

    /// The warps pool their samples in shared memory and share out the blocks of the matrix, so a
    /// group makes one atomic addition for each weight.
    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy)
    {
        [unroll]
        for (int firstIn = 0; firstIn < Layout.kInBlocks; firstIn += kStageBlocks)
        {
            [unroll]
            for (int firstOut = 0; firstOut < Layout.kOutBlocks; firstOut += kStageBlocks)
            {
                GroupMemoryBarrierWithGroupSync();
                if (firstOut == 0)
                    stage(x, firstIn, 0);
                stage(dy, firstOut, kStageBlocks);
                GroupMemoryBarrierWithGroupSync();
                addStagedProduct(gradients, offset, firstIn, firstOut);
            }
        }
    }

    /// Warps that share a block of outputs, each taking every so many blocks of inputs.
    static const int kSharers = Layout.kOutBlocks > 2 ? 1 : 4 / Layout.kOutBlocks;
    static const int kStagedIn = Layout.kInBlocks < kStageBlocks ? Layout.kInBlocks : kStageBlocks;
    static const int kTurns = (kStagedIn + kSharers - 1) / kSharers;

    static void addStagedProduct(Accumulator gradients, uint offset, int firstIn, int firstOut)
    {
        let outSlot = warpInGroup() / kSharers;
        let sharer = warpInGroup() % kSharers;
        if (firstOut + outSlot >= Layout.kOutBlocks || sharer >= kStagedIn)
            return;

        float4 sums[kTurns][2] = {};
        var biasSums = float4(0);
        [unroll]
        for (int warp = 0; warp < 4; warp++)
        {
            let low = loadStaged(kStageBlocks + outSlot, 0, warp);
            let high = loadStaged(kStageBlocks + outSlot, 1, warp);
            let early = uint4(low.x, high.x, low.y, high.y);
            let late = uint4(low.z, high.z, low.w, high.w);
            [unroll]
            for (int i = 0; i < 2 * kTurns; i++)
            {
                let inputs = loadStaged(i / 2 * kSharers + sharer, i % 2, warp);
                sums[i / 2][i % 2] = mmaFloat(late, inputs.zw, mmaFloat(early, inputs.xy, sums[i / 2][i % 2]));
            }
            if (Bias && firstIn == 0)
                biasSums = mmaFloat(late, uint2(kPairOfOnes), mmaFloat(early, uint2(kPairOfOnes), biasSums));
        }

        // The lane holds two outputs, `output` and `output + 2`, of four consecutive inputs.
        let output = (firstOut + outSlot) * kBlock + laneInWarp() / 8 * 4 + laneInWarp() / 4 % 2;
        [unroll]
        for (int turn = 0; turn < kTurns; turn++)
        {
            let input = (firstIn + turn * kSharers + sharer) * kBlock + laneInWarp() % 4 * 4;
            if (input >= In)
                continue;
            // The padding is not zero after every activation, and its weights must stay zero.
            let real = In % 4 == 0 ? float4(1) : float4(input + uint4(0, 1, 2, 3) < In);
            let index = offset + Layout.index(output, input);
            if (Out % kBlock == 0 || output < Out)
                atomicAdd4(gradients.sums, index, real * float4(sums[turn][0].xy, sums[turn][1].xy));
            if (Out % kBlock == 0 || output + 2 < Out)
                atomicAdd4(gradients.sums, index + 2 * kBlock, real * float4(sums[turn][0].zw, sums[turn][1].zw));
        }
        if (Bias && firstIn == 0 && sharer == 0 && laneInWarp() % 4 < 2)
        {
            let second = laneInWarp() % 4;
            gradients.add(offset + Layout.kMatrixSize + output + 2 * second, second == 0 ? biasSums.x : biasSums.z);
        }
    }
}

/// The stage is a row of 8x8 matrices, 16 (the group's samples) for each side of each block.
uint stageWord(uint slot, uint side, uint warp)
{
    return ((2 * slot + side) * 16 + 4 * warp) * 32;
}

/// Puts a tile's blocks from `firstBlock` into the stage's slots from `firstSlot`.
void stage<let N : int>(Tile<N> tile, int firstBlock, int firstSlot)
{
    [unroll]
    for (int i = 0; i < 4 * kStageBlocks; i++)
    {
        if (firstBlock + i / 4 >= Tile<N>.kBlocks)
            continue;
        let quad = tile.quads[i % 4][min(firstBlock + i / 4, Tile<N>.kBlocks - 1)];
        storeStage(stageWord(firstSlot + i / 4, 0, warpInGroup()) + i % 4 * 32 + laneInWarp(), quad.x);
        storeStage(stageWord(firstSlot + i / 4, 1, warpInGroup()) + i % 4 * 32 + laneInWarp(), quad.y);
    }
}

/// Eight features of one warp's 32 samples, with the samples along the rows.
uint4 loadStaged(uint slot, uint side, uint warp)
{
    return loadStageTransposed(stageWord(slot, side, warp) + 4 * laneInWarp());
}

/// Adds every thread's `value` to one sum.
void addOverGroup(Accumulator accumulator, uint index, float value)
{
    [unroll]
    for (uint distance = 16; distance > 0; distance /= 2)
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
