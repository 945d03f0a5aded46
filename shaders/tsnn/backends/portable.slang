// The back end that runs on any GPU: plain float32 loops, one sample a thread.

import tsnn.backends.contract;
__exported import tsnn.backends.float_tile;

/// How many quads, or runs of four, of inputs and of outputs a group keeps in shared memory at once.
/// They take 16 KB, which every Vulkan device has.
static const int kStagedQuads = 8;
groupshared float4 gStage[2 * kStagedQuads][kGroupThreads];

/// The four features from 4 * quad, with zeros past the end. The tile is passed by reference. Otherwise
/// each call would get its own copy in SPIR-V, and NVIDIA's driver allows a thread only 16 KB.
[ForceInline]
float4 quadOf<let N : int>(__constref Tile<N> tile, int quad)
{
    float4 values;
    [ForceUnroll]
    for (int i = 0; i < 4; i++)
        values[i] = 4 * quad + i < N ? tile.batch.at[min(4 * quad + i, N - 1)][0] : 0;
    return values;
}

[ForceInline]
void setQuad<let N : int>(inout Tile<N> tile, int quad, float4 values)
{
    [ForceUnroll]
    for (int i = 0; i < 4; i++)
        if (4 * quad + i < N)
            tile.batch.at[min(4 * quad + i, N - 1)][0] = values[i];
}

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;
    static const int kInQuads = (In + 3) / 4;
    static const int kOutQuads = (Out + 3) / 4;

    /// The weights from four inputs to four outputs, a row for each output.
    static float4x4 patch(Weights weights, uint offset, int outQuad, int inQuad)
    {
        let first = (offset + Layout.index(4 * outQuad, 4 * inQuad)) / 4;
        let row = kBlock / 4;
        return float4x4(weights.values[first], weights.values[first + row],
                        weights.values[first + 2 * row], weights.values[first + 3 * row]);
    }

    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        Tile<Out> y;
        [loop]
        for (int outQuad = 0; outQuad < kOutQuads; outQuad++)
        {
            var sums = float4(0);
            if (Bias)
                sums = weights.values[(offset + Layout.kMatrixSize) / 4 + outQuad];
            [ForceUnroll]
            for (int inQuad = 0; inQuad < kInQuads; inQuad++)
                sums += mul(patch(weights, offset, outQuad, inQuad), quadOf(x, inQuad));
            setQuad(y, outQuad, sums);
        }
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
        [loop]
        for (int inQuad = 0; inQuad < kInQuads; inQuad++)
        {
            var sums = quadOf(dx, inQuad);
            [ForceUnroll]
            for (int outQuad = 0; outQuad < kOutQuads; outQuad++)
                sums += mul(quadOf(dy, outQuad), patch(weights, offset, outQuad, inQuad));
            setQuad(dx, inQuad, sums);
        }
    }

    /// The group pools its samples in shared memory, and each thread sums one patch over them.
    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy)
    {
        [loop]
        for (int firstIn = 0; firstIn < kInQuads; firstIn += kStagedQuads)
        {
            [loop]
            for (int firstOut = 0; firstOut < kOutQuads; firstOut += kStagedQuads)
            {
                GroupMemoryBarrierWithGroupSync();
                for (int quad = 0; quad < kStagedQuads; quad++)
                {
                    gStage[quad][gThreadInGroup] = quadOf(x, firstIn + quad);
                    gStage[kStagedQuads + quad][gThreadInGroup] = quadOf(dy, firstOut + quad);
                }
                GroupMemoryBarrierWithGroupSync();
                addStagedPatch(gradients, offset, firstIn, firstOut);
            }
        }
    }

    static void addStagedPatch(Accumulator gradients, uint offset, int firstIn, int firstOut)
    {
        let inSlot = gThreadInGroup % kStagedQuads;
        let outSlot = gThreadInGroup / kStagedQuads;
        let input = 4 * (firstIn + inSlot);
        let output = 4 * (firstOut + outSlot);
        if (input >= In || output >= Out)
            return;

        float4 sums[4] = {};
        var biasSums = float4(0);
        for (uint i = 0; i < kGroupThreads; i++)
        {
            // Threads start at different samples, so that they read different banks of shared memory.
            let sample = (i + inSlot) % kGroupThreads;
            let dy = gStage[kStagedQuads + outSlot][sample];
            [ForceUnroll]
            for (int row = 0; row < 4; row++)
                sums[row] += dy[row] * gStage[inSlot][sample];
            biasSums += dy;
        }
        for (uint row = 0; row < 4 && output + row < Out; row++)
        {
            for (uint column = 0; column < 4 && input + column < In; column++)
                gradients.add(offset + Layout.index(output + row, input + column), sums[row][column]);
            if (Bias && input == 0)
                gradients.add(offset + Layout.kMatrixSize + output + row, biasSums[row]);
        }
    }
}

/// Adds every thread's `value` to one sum.
void addOverGroup(Accumulator accumulator, uint index, float value)
{
    GroupMemoryBarrierWithGroupSync();
    gStage[0][gThreadInGroup].x = value;
    GroupMemoryBarrierWithGroupSync();
    if (gThreadInGroup != 0)
        return;
    float sum = 0;
    for (int thread = 0; thread < kGroupThreads; thread++)
        sum += gStage[0][thread].x;
    accumulator.add(index, sum);
}

/// This back end reads the master values and keeps no copy.
void storeHalfCopy(RWByteAddressBuffer halves, uint index, float value) {}
