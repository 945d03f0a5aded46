// The tile of the mma back end: a warp's 32 samples as half-precision matrix fragments.

import tsnn.backends.contract;
import tsnn.backends.mma_intrinsics;

/// Lane 4 g + t holds, in `quads[i][b]`, features 16 b + 4 t to 16 b + 4 t + 3 of sample 8 i + g.
///
/// To the matrix unit the `x` words of a block are its columns 0-7 and the `y` words its columns
/// 8-15. That reorders features within a block, which a product cannot tell as long as the weights
/// are reordered alike, and it makes every access to memory 8 or 16 bytes wide.
struct Tile<let N : int> : ITile<N>
{
    static const int kBlocks = (N + kBlock - 1) / kBlock;

    uint2 quads[4][kBlocks];

    /// The A operand of `mma` for the first (0) or second (1) 16 samples.
    uint4 operand(int samples, int block)
    {
        let upper = quads[2 * samples][block];
        let lower = quads[2 * samples + 1][block];
        return uint4(upper.x, lower.x, upper.y, lower.y);
    }

    static This zero()
    {
        This tile;
        [unroll]
        for (int i = 0; i < 4 * kBlocks; i++)
            tile.quads[i % 4][i / 4] = uint2(0);
        return tile;
    }

    /// Where the warp exchanges a sample's quad. Eight quads fit; rows of 36 avoid bank conflicts.
    static uint exchangeIndex(uint quad, uint sample) { return (warpInGroup() * 8 + quad) * 36 + sample; }

    static uint fragmentIndex(int block, int i)
    {
        return exchangeIndex(block % 2 * 4 + laneInWarp() % 4, 8 * i + laneInWarp() / 4);
    }

    static This fromBatch(Batch<N> batch)
    {
        float padded[kBlocks * kBlock];
        [unroll]
        for (int i = 0; i < kBlocks * kBlock; i++)
            padded[i] = i < N ? batch.at[min(i, N - 1)][0] : 0;
        This tile;
        [unroll]
        for (int block = 0; block < kBlocks; block++)
        {
            if (block % 2 == 0)
                syncWarp();
            [unroll]
            for (int quad = 4 * block; quad < 4 * block + 4; quad++)
                storeExchange(exchangeIndex(quad % 8, laneInWarp()),
                              uint2(packHalves(float2(padded[4 * quad], padded[4 * quad + 1])),
                                    packHalves(float2(padded[4 * quad + 2], padded[4 * quad + 3]))));
            syncWarp();
            [unroll]
            for (int i = 0; i < 4; i++)
                tile.quads[i][block] = loadExchange(fragmentIndex(block, i));
        }
        return tile;
    }

    Batch<N> toBatch()
    {
        float padded[kBlocks * kBlock];
        [unroll]
        for (int block = 0; block < kBlocks; block++)
        {
            if (block % 2 == 0)
                syncWarp();
            [unroll]
            for (int i = 0; i < 4; i++)
                storeExchange(fragmentIndex(block, i), quads[i][block]);
            syncWarp();
            [unroll]
            for (int quad = 4 * block; quad < 4 * block + 4; quad++)
            {
                let words = loadExchange(exchangeIndex(quad % 8, laneInWarp()));
                let values = float4(unpackHalves(words.x), unpackHalves(words.y));
                [unroll]
                for (int i = 0; i < 4; i++)
                    padded[4 * quad + i] = values[i];
            }
        }
        Batch<N> batch;
        [unroll]
        for (int i = 0; i < N; i++)
            batch.at[i][0] = padded[i];
        return batch;
    }

    [constref]
    This activated<A : IActivation>()
    {
        This tile;
        [unroll]
        for (int i = 0; i < 4 * kBlocks; i++)
        {
            let quad = quads[i % 4][i / 4];
            tile.quads[i % 4][i / 4] = uint2(activatePair<A>(quad.x), activatePair<A>(quad.y));
        }
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        [unroll]
        for (int i = 0; i < 4 * kBlocks; i++)
        {
            let x = input.quads[i % 4][i / 4];
            let dy = quads[i % 4][i / 4];
            quads[i % 4][i / 4] = uint2(pairGradient<A>(x.x, dy.x), pairGradient<A>(x.y, dy.y));
        }
    }
}

uint activatePair<A : IActivation>(uint pair)
{
    if (A.shortcut() == ActivationShortcut.Identity)
        return pair;
    if (A.shortcut() == ActivationShortcut.ReLU)
        return rectify(pair);
    if (A.shortcut() == ActivationShortcut.SiLU)
        return silu(pair);
    let x = unpackHalves(opaque(pair));
    return packHalves(float2(A.apply(x.x), A.apply(x.y)));
}

uint pairGradient<A : IActivation>(uint inputs, uint outputGradients)
{
    if (A.shortcut() == ActivationShortcut.Identity)
        return outputGradients;
    // Testing the rectified value frees the registers of the unrectified one.
    if (A.shortcut() == ActivationShortcut.ReLU)
        return keepWherePositive(outputGradients, rectify(inputs));
    if (A.shortcut() == ActivationShortcut.SiLU)
        return siluGradient(inputs, outputGradients);
    let x = unpackHalves(opaque(inputs));
    let dy = unpackHalves(outputGradients);
    return packHalves(float2(activationGradient<A>(x.x, dy.x), activationGradient<A>(x.y, dy.y)));
}
