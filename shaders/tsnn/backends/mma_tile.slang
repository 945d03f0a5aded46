// The tile of the mma back end: a warp's samples as half-precision matrix fragments.

import tsnn.backends.contract;
import tsnn.backends.hints;
import tsnn.backends.mma_intrinsics;

static const int kWarpSamples = 32 / kTeam;
/// The matrix unit multiplies 16 samples at a time, which is called a slice. If a warp has only 8
/// samples, the slice's other rows are unused.
static const bool kFullSlices = kWarpSamples >= 16;
static const int kSlices = kFullSlices ? kWarpSamples / 16 : 1;

/// Thread 4 g + t of the warp holds, in `operands[s][b]`, features 16 b + 4 t to 16 b + 4 t + 3 of
/// samples 16 s + g (words x and z) and 16 s + 8 + g (y and w). That is an A operand of `mma`.
///
/// The matrix unit sees the first two of those features among its columns 0-7, which are one side of
/// the block, and the other two among its columns 8-15. This reorders the features within a block. The
/// product is the same as long as the weights are reordered alike, and it lets a thread load and store
/// its four features at once.
struct Tile<let N : int> : ITile<N>
{
    static const int kBlocks = (N + kBlock - 1) / kBlock;

    uint4 operands[kSlices][kBlocks];

    static This zero()
    {
        This tile;
        [unroll]
        for (int i = 0; i < kSlices * kBlocks; i++)
            tile.operands[i % kSlices][i / kSlices] = uint4(0);
        return tile;
    }

    static This fromBatch(Batch<N> batch) { return tilesOfMembers<N, 1>(batch)[0]; }

    Batch<N> toBatch() { return batchOfMember<N, 1>({ this }); }

    [constref]
    This activated<A : IActivation>()
    {
        This tile;
        [unroll]
        for (int i = 0; i < kSlices * kBlocks; i++)
        {
            let x = operands[i % kSlices][i / kSlices];
            [unroll]
            for (int word = 0; word < 4; word++)
                tile.operands[i % kSlices][i / kSlices][word] = isInUse<A>(word) ? activatePair<A>(x[word]) : rectify(x[word]);
        }
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        [unroll]
        for (int i = 0; i < kSlices * kBlocks; i++)
        {
            let x = input.operands[i % kSlices][i / kSlices];
            let dy = operands[i % kSlices][i / kSlices];
            [unroll]
            for (int word = 0; word < 4; word++)
                operands[i % kSlices][i / kSlices][word] = isInUse<A>(word) ? pairGradient<A>(x[word], dy[word]) : rectify(dy[word]);
        }
    }

    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second)
    {
        [unroll]
        for (int i = 0; i < 4 * kSlices * kBlocks; i++)
        {
            let slice = i / 4 % kSlices;
            let block = i / 4 / kSlices;
            let word = i % 4;
            let x = unpackHalves(opaque(input.operands[slice][block][word]));
            let product = unpackHalves(first.operands[slice][block][word]) * unpackHalves(second.operands[slice][block][word]);
            operands[slice][block][word] =
                packHalves(unpackHalves(operands[slice][block][word]) + float2(curvatureOf<A>(x.x), curvatureOf<A>(x.y)) * product);
        }
    }
}

/// Whether a word of an operand holds samples. An unused word skips the activation, but must still get
/// a new value, so it gets ReLU, the cheapest. The assembler copies an operand at every use unless all
/// four of its words are new, or none.
bool isInUse<A : IActivation>(int word)
{
    return kFullSlices || word % 2 == 0 || A.shortcut() == ActivationShortcut.Identity;
}

// A warp converts between tiles and batches in an area of shared memory called the exchange, one block
// at a time. Each side of the block has a row of 16 bytes for each thread, ordered by the thread's
// place in its team. Gaps between those runs of rows avoid bank conflicts.
static const int kMemberRows = kTeam == 1 ? 32 : 40 / kTeam;
static const int kExchangeRows = kTeam * kMemberRows;

SharedRows exchange() { return sharedRows<0, 2 * kExchangeRows * kWarps>().from(2 * kExchangeRows * warpInGroup()); }

SharedRows exchangeOf(int member, int slice) { return exchange().from(member * kMemberRows + 16 * slice); }

/// One tile for each of the first `Count` members of a team, made from that member's batches.
Tile<N>[Count] tilesOfMembers<let N : int, let Count : int>(Batch<N> batch)
{
    let own = teamMember() * kMemberRows + laneInWarp() / kTeam;
    Tile<N> tiles[Count];
    [unroll]
    for (int block = 0; block < Tile<N>.kBlocks; block++)
    {
        uint4 sides[2];
        [unroll]
        for (int pair = 0; pair < kBlock / 2; pair++)
        {
            let first = kBlock * block + 2 * pair;
            let second = first + 1 < N ? batch.at[min(first + 1, N - 1)][0] : 0;
            sides[pair % 2][pair / 2] = first < N ? packHalves(float2(batch.at[min(first, N - 1)][0], second)) : 0;
        }
        syncWarp();
        exchange().store(own, sides[0]);
        exchange().store(own + kExchangeRows, sides[1]);
        syncWarp();
        [unroll]
        for (int i = 0; i < Count * kSlices; i++)
            tiles[i / kSlices].operands[i % kSlices][block] =
                exchangeOf(i / kSlices, i % kSlices).loadOperand(kExchangeRows, kFullSlices);
    }
    return tiles;
}

/// The thread's own sample, from the tile of its place in the team. `Count` is kTeam, or 1 if all the
/// members read the same tile.
Batch<N> batchOfMember<let N : int, let Count : int>(Tile<N> tiles[Count])
{
    let own = teamMember() % Count * kMemberRows + laneInWarp() / kTeam;
    Batch<N> batch;
    [unroll]
    for (int block = 0; block < Tile<N>.kBlocks; block++)
    {
        syncWarp();
        [unroll]
        for (int i = 0; i < Count * kSlices; i++)
            exchangeOf(i / kSlices, i % kSlices)
                .storeOperand(kExchangeRows, kFullSlices, tiles[i / kSlices].operands[i % kSlices][block]);
        syncWarp();
        uint4 sides[2] = { exchange().load(own), exchange().load(own + kExchangeRows) };
        [unroll]
        for (int i = 0; i < kBlock; i++)
            if (kBlock * block + i < N)
                batch.at[min(kBlock * block + i, N - 1)][0] = unpackHalves(sides[i / 2 % 2][i / 4])[i % 2];
    }
    return batch;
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
    // The forward pass keeps the rectified value anyway, so testing that frees the input's registers.
    if (A.shortcut() == ActivationShortcut.ReLU)
        return keepWherePositive(outputGradients, rectify(inputs));
#if defined(TSNN_KEPT_WEIGHTS)
    inputs ^= hiddenZero();
#endif
    if (A.shortcut() == ActivationShortcut.SiLU)
        return siluGradient(inputs, outputGradients);
    let x = unpackHalves(opaque(inputs));
    let dy = unpackHalves(outputGradients);
    return packHalves(float2(activationGradient<A>(x.x, dy.x), activationGradient<A>(x.y, dy.y)));
}
