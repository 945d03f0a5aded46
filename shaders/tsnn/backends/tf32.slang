// Float32 products on CUDA's tensor cores, for the queries of flows. It takes the place of mma.slang.
//
// The tensor cores read only the 11 leading bits of a float. So each number is split into those bits and
// the rest, and three products give about 21 bits (Ootomo and Yokota, 2022).

import tsnn.backends.contract;
import tsnn.backends.mma_intrinsics;
__exported import tsnn.backends.inference_only;

static const int kWarpSamples = 32 / kTeam;
/// A product takes two runs of 8 samples. If the warp has only one, it is there twice.
static const int kRuns = kWarpSamples < 16 ? 2 : kWarpSamples / 8;
/// To convert between a tile and a batch, each thread has this many rows of shared memory: four for a block
/// of features, and one that avoids bank conflicts.
static const int kOwnRows = 5;

SharedRows rowsOfThread(uint lane) { return sharedRows<0, kOwnRows * kGroupThreads>().from(kOwnRows * (32 * warpInGroup() + lane)); }

/// The rows of that member of a team whose sample this thread holds in a run.
SharedRows rowsInRun(int run, int member) { return rowsOfThread((8 * run + laneInWarp() / 4) % kWarpSamples * kTeam + member); }

/// Thread 4 g + t of the warp holds, in `quads[r][b]`, features 16 b + 4 t to 16 b + 4 t + 3 of sample 8 r + g.
struct Tile<let N : int> : ITile<N>
{
    static const int kBlocks = (N + kBlock - 1) / kBlock;

    float4 quads[kRuns][kBlocks];

    static This zero() { return {}; }

    static This fromBatch(Batch<N> batch)
    {
        This tile;
        [unroll]
        for (int block = 0; block < kBlocks; block++)
        {
            syncWarp();
            [unroll]
            for (int row = 0; row < 4; row++)
            {
                float4 quad;
                [ForceUnroll]
                for (int i = 0; i < 4; i++)
                    quad[i] = kBlock * block + 4 * row + i < N ? batch.at[min(kBlock * block + 4 * row + i, N - 1)][0] : 0;
                rowsOfThread(laneInWarp()).store(row, asuint(quad));
            }
            syncWarp();
            [unroll]
            for (int run = 0; run < kRuns; run++)
                tile.quads[run][block] = asfloat(rowsInRun(run, 0).load(laneInWarp() % 4));
        }
        return tile;
    }

    Batch<N> toBatch() { return batchOfMember<N, 1>({ this }); }

    [constref]
    This activated<A : IActivation>()
    {
        This tile;
        [unroll]
        for (int i = 0; i < kRuns * kBlocks; i++)
        {
            let x = quads[i % kRuns][i / kRuns];
            tile.quads[i % kRuns][i / kRuns] = float4(A.apply(x.x), A.apply(x.y), A.apply(x.z), A.apply(x.w));
        }
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input) { refuseTraining(); }

    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second) { refuseTraining(); }
}

/// The thread's own sample, from the tile of its place in the team. `Count` is kTeam, or 1 if all the
/// members read the same tile.
Batch<N> batchOfMember<let N : int, let Count : int>(Tile<N> tiles[Count])
{
    let own = rowsOfThread(laneInWarp() - teamMember() + teamMember() % Count);
    Batch<N> batch;
    [unroll]
    for (int block = 0; block < Tile<N>.kBlocks; block++)
    {
        syncWarp();
        [unroll]
        for (int i = 0; i < Count * kWarpSamples / 8; i++)
            rowsInRun(i / Count, i % Count).store(laneInWarp() % 4, asuint(tiles[i % Count].quads[i / Count][block]));
        syncWarp();
        [unroll]
        for (int row = 0; row < 4 && kBlock * block + 4 * row < N; row++)
        {
            let quad = asfloat(own.load(row));
            [ForceUnroll]
            for (int i = 0; i < 4; i++)
                if (kBlock * block + 4 * row + i < N)
                    batch.at[min(kBlock * block + 4 * row + i, N - 1)][0] = quad[i];
        }
    }
    return batch;
}

float4 mmaTf32(float4 a, float2 b, float4 c) { __intrinsic_asm "tsnn::mmaTf32($0, $1, $2)"; }

/// What is left of numbers beside the bits that the tensor cores read.
float4 restOf(float4 x) { return x - asfloat(asuint(x) & 0xffffe000); }

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;

    /// A product gives a thread two of its four outputs in a block, and takes two of its four inputs.
    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        let column = laneInWarp() % 4;
        let row = laneInWarp() / 8 * 4 + laneInWarp() / 4 % 2;
        float4 sums[kRuns / 2][2 * Layout.kOutBlocks];
        [unroll]
        for (int pair = 0; pair < 2 * Layout.kOutBlocks; pair++)
        {
            let biases = Bias ? loadReadOnly(weights.values, offset / 4 + column, Layout.kMatrixSize / 4 + pair / 2 * 4) : float4(0);
            [unroll]
            for (int slice = 0; slice < kRuns / 2; slice++)
                sums[slice][pair] = pair % 2 == 0 ? biases.xyxy : biases.zwzw;
        }
        [unroll]
        for (int i = 0; i < 2 * Layout.kOutBlocks * Layout.kInBlocks; i++)
        {
            let block = i / (2 * Layout.kOutBlocks);
            let pair = i % (2 * Layout.kOutBlocks);
            let w = loadReadOnly(weights.values, offset / 4 + 4 * row + column, (pair / 2 * Layout.kInBlocks + block) * 64 + pair % 2 * 8);
            let rest = restOf(w);
            [unroll]
            for (int j = 0; j < kRuns; j++)
            {
                let upper = x.quads[j / 2 * 2][block];
                let lower = x.quads[j / 2 * 2 + 1][block];
                let a = j % 2 == 0 ? float4(upper.x, lower.x, upper.y, lower.y) : float4(upper.z, lower.z, upper.w, lower.w);
                let b = j % 2 == 0 ? w.xy : w.zw;
                sums[j / 2][pair] = mmaTf32(a, b, mmaTf32(a, j % 2 == 0 ? rest.xy : rest.zw, mmaTf32(restOf(a), b, sums[j / 2][pair])));
            }
        }
        Tile<Out> y;
        [unroll]
        for (int i = 0; i < kRuns / 2 * Layout.kOutBlocks; i++)
        {
            let slice = i / Layout.kOutBlocks;
            let block = i % Layout.kOutBlocks;
            y.quads[2 * slice][block] = float4(sums[slice][2 * block].xy, sums[slice][2 * block + 1].xy);
            y.quads[2 * slice + 1][block] = float4(sums[slice][2 * block].zw, sums[slice][2 * block + 1].zw);
        }
        return y;
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx) { refuseTraining(); }
    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy) { refuseTraining(); }
}
