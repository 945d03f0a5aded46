// The weight gradient of the mma back end. A group's warps put their samples' inputs and output
// gradients in an area of shared memory, called the stage. Each warp then sums some blocks of the
// matrix over all those samples, so the group makes only one atomic addition for each weight.

import tsnn.backends.contract;
import tsnn.backends.hints;
import tsnn.backends.mma_intrinsics;
import tsnn.backends.mma_tile;
import tsnn.backends.rounds;

/// Blocks of inputs, and of outputs, that the stage holds at once, each in a slot.
static const int kStageBlocks = 4;
static const int kGroupSamples = kWarps * kWarpSamples;
/// The number 1 twice, in half precision. A product with it sums the biases' gradient.
static const uint kPairOfOnes = 0x3c003c00u;

#if defined(TSNN_KEPT_WEIGHTS)
/// A small network's gradient stays in registers until the last round of the launch. Its layers are at
/// most 64 wide. A layer's sums start at its offset divided by kLayerAlignment, and the elements that
/// no layer uses take no registers.
static float4 gKeptSums[TSNN_KEPT_WEIGHTS / kLayerAlignment] = {};
#endif

/// The room for one block of 16 features. Each side of 8 features has a row for each of the group's
/// samples.
SharedRows stageSlot(uint slot)
{
    return sharedRows<1, 4 * kStageBlocks * kGroupSamples>().from(2 * kGroupSamples * slot);
}

void stage<let N : int>(__constref Tile<N> tile, int block, int slot)
{
    [unroll]
    for (int slice = 0; slice < kSlices; slice++)
        stageSlot(slot).from(warpInGroup() * kWarpSamples + 16 * slice)
            .storeOperand(kGroupSamples, kFullSlices, tile.operands[slice][block]);
}

/// The weight gradients of up to `Count` layers that have the same input, and are stored one after
/// another.
struct WeightGradients<let In : int, let Out : int, let Bias : bool, let Count : int>
{
    typealias Layout = DenseLayout<In, Out, Bias>;

    /// The layers' blocks of outputs are numbered in one run.
    static const int kOutBlocks = Count * Layout.kOutBlocks;
    static const int kStagedIn = Layout.kInBlocks < kStageBlocks ? Layout.kInBlocks : kStageBlocks;
    /// How many warps work on the same block of outputs. They take its blocks of inputs in turn.
    static const int kSharers = kWarps / (kOutBlocks > 2 ? kStageBlocks : kOutBlocks);
    static const int kTurns = (kStagedIn + kSharers - 1) / kSharers;

    /// A thread's sums: two for each turn, and then those of the biases.
    static const int kSums = 2 * kTurns + int(Bias);
    typealias Sums = float4[kSums];

    static void add(Accumulator gradients, uint offset, uint count, __constref Tile<In> x, Tile<Out> dy[Count])
    {
        [unroll]
        for (int firstIn = 0; firstIn < Layout.kInBlocks; firstIn += kStageBlocks)
        {
            [unroll]
            for (int firstOut = 0; firstOut < kOutBlocks; firstOut += kStageBlocks)
            {
                if (firstOut > 0 && firstOut >= count * Layout.kOutBlocks)
                    continue;
                GroupMemoryBarrierWithGroupSync();
                [unroll]
                for (int slot = 0; slot < kStageBlocks; slot++)
                {
                    if (firstOut == 0 && firstIn + slot < Layout.kInBlocks)
                        stage(x, min(firstIn + slot, Layout.kInBlocks - 1), slot);
                    let block = min(firstOut + slot, kOutBlocks - 1);
                    if (firstOut + slot < kOutBlocks)
                        stage(dy[block / Layout.kOutBlocks], block % Layout.kOutBlocks, kStageBlocks + slot);
                }
                GroupMemoryBarrierWithGroupSync();
                addStaged(gradients, offset, count, firstIn, firstOut);
            }
        }
    }

    static void addStaged(Accumulator gradients, uint offset, uint count, int firstIn, int firstOut)
    {
        let outSlot = warpInGroup() / kSharers;
        let isBusy = firstOut + outSlot < count * Layout.kOutBlocks && warpInGroup() % kSharers < kStagedIn;
        Sums sums = {};
#if defined(TSNN_KEPT_WEIGHTS)
        [unroll]
        for (int i = 0; i < kSums; i++)
            sums[i] = gKeptSums[offset / kLayerAlignment + i];
        if (isBusy)
            multiplyStaged(firstIn, outSlot, sums);
        [unroll]
        for (int i = 0; i < kSums; i++)
            gKeptSums[offset / kLayerAlignment + i] = sums[i];
        if (!isBusy || !gIsLastRound)
            return;
#else
        if (!isBusy)
            return;
        multiplyStaged(firstIn, outSlot, sums);
#endif
        addSums(gradients, offset, firstIn, firstOut + outSlot, sums);
    }

    static void multiplyStaged(int firstIn, uint outSlot, inout Sums sums)
    {
        let lane = laneInWarp();
        let sharer = warpInGroup() % kSharers;
        // The rows that make an A operand of outputs, and two B operands of inputs.
        let outputRows = stageSlot(kStageBlocks + outSlot)
            .from(settled(lane / 8 % 2 * kGroupSamples + lane / 16 * 8 + lane % 8));
        let inputRows = stageSlot(sharer).from(settled(lane / 16 * kGroupSamples + lane % 16));
        [unroll]
        for (int sample = 0; sample < kGroupSamples; sample += 16)
        {
            let outputs = outputRows.loadTransposed(sample);
            [unroll]
            for (int turn = 0; turn < kTurns; turn++)
            {
                let inputs = inputRows.loadTransposed(turn * kSharers * 2 * kGroupSamples + sample);
                sums[2 * turn] = mmaFloat(outputs, inputs.xy, sums[2 * turn]);
                sums[2 * turn + 1] = mmaFloat(outputs, inputs.zw, sums[2 * turn + 1]);
            }
            if (Bias && firstIn == 0)
                sums[kSums - 1] = mmaFloat(outputs, uint2(kPairOfOnes), sums[kSums - 1]);
        }
    }

    static void addSums(Accumulator gradients, uint offset, int firstIn, uint outBlock, Sums sums)
    {
        let lane = laneInWarp();
        let sharer = warpInGroup() % kSharers;
        // The thread holds two outputs, `row` and `row + 2` of the block, of four consecutive inputs.
        let layer = offset + (Count == 1 ? 0 : outBlock / Layout.kOutBlocks * Layout.kSize);
        let firstOutput = (Count == 1 ? outBlock : outBlock % Layout.kOutBlocks) * kBlock;
        let row = settled(lane / 8 * 4 + lane / 4 % 2);
        let place = settled(row * kBlock + lane % 4 * 4);
        let first = layer + (firstOutput * Layout.kInBlocks + (firstIn + sharer) * kBlock) * kBlock + place;
        if (Out % kBlock != 0 && firstOutput + row >= Out)
            return;
        let firstInput = (firstIn + sharer) * kBlock + lane % 4 * 4;
        [unroll]
        for (int second = 0; second < 2; second++)
        {
            [unroll]
            for (int turn = 0; turn < kTurns; turn++)
            {
                let input = firstInput + turn * kSharers * kBlock;
                if (In % (kStageBlocks * kBlock) != 0 && input >= In)
                    continue;
                // The padding is not zero after every activation, and its weights must stay zero.
                let real = In % 4 == 0 ? float4(1) : float4(input + uint4(0, 1, 2, 3) < In);
                let low = sums[2 * turn];
                let high = sums[2 * turn + 1];
                let values = second == 0 ? float4(low.xy, high.xy) : float4(low.zw, high.zw);
                atomicAdd4(gradients.sums, first, (turn * kSharers * kBlock + 2 * second) * kBlock, real * values);
            }
        }
        if (Bias && firstIn == 0 && sharer == 0 && lane % 4 < 2)
            gradients.add(layer + Layout.kMatrixSize + firstOutput + row + lane % 2 * 2,
                          lane % 2 == 0 ? sums[kSums - 1].x : sums[kSums - 1].z);
    }
}
