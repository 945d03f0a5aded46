// The tile of the mma back end: a warp's samples as half-precision matrix fragments.

import tsnn.backends.contract;
import tsnn.backends.mma_intrinsics;

/// A warp's samples for each of its threads' lanes.
static const int kWarpRows = 32 / kTeam;
/// The matrix unit takes a slice of 16 samples. With only 8, the other rows hold nothing of use.
static const bool kFullSlices = kWarpRows >= 16;
static const int kLaneSlices = kFullSlices ? kWarpRows / 16 : 1;
static const int kSlices = kLanes * kLaneSlices;

/// Thread 4 g + t of the warp holds, in `operands[s][b]`, features 16 b + 4 t to 16 b + 4 t + 3 of
/// samples 16 s + g (words x and z) and 16 s + 8 + g (y and w). That is an A operand of `mma`.
///
/// To the matrix unit the first two of those features are among its columns 0-7, one side of the
/// block, and the other two among 8-15. That reorders features within a block, which a product
/// cannot tell as long as the weights are reordered alike, and it makes every access to them wide.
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

    static This fromBatch(Batch<N> batch) { return tilesOfMembers<N, 1>(batch, true)[0]; }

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
}

/// Words without samples get the cheapest new value instead of an activation. The assembler copies
/// an operand at every use unless all four of its words are new, or none.
bool isInUse<A : IActivation>(int word)
{
    return kFullSlices || word % 2 == 0 || A.shortcut() == ActivationShortcut.Identity;
}

// A warp changes between tiles and batches in the exchange, one block at a time. Each side of the
// block has a row of 16 bytes for each thread, member by member. Gaps avoid bank conflicts.
static const int kMemberRows = kTeam == 1 ? 32 : 40 / kTeam;
static const int kExchangeRows = kTeam * kMemberRows;

SharedRows exchange() { return sharedRows<0, 2 * kExchangeRows * kWarps>().from(2 * kExchangeRows * warpInGroup()); }

/// A tile of the batches of each of the first `Count` members. A batch that `counts` for nothing gives zeros.
Tile<N>[Count] tilesOfMembers<let N : int, let Count : int>(Batch<N> batch, bool counts)
{
    let own = teamMember() * kMemberRows + laneInWarp() / kTeam;
    Tile<N> tiles[Count];
    [unroll]
    for (int i = 0; i < kLanes * Tile<N>.kBlocks; i++)
    {
        let lane = i % kLanes;
        let block = i / kLanes;
        uint4 sides[2];
        [unroll]
        for (int pair = 0; pair < kBlock / 2; pair++)
        {
            let first = kBlock * block + 2 * pair;
            sides[pair % 2][pair / 2] = first >= N ? 0 : packHalves(float2(
                batch.at[min(first, N - 1)][lane], first + 1 < N ? batch.at[min(first + 1, N - 1)][lane] : 0));
        }
        syncWarp();
        exchange().store(own, select(bool4(counts), sides[0], uint4(0)));
        exchange().store(own + kExchangeRows, select(bool4(counts), sides[1], uint4(0)));
        syncWarp();
        [unroll]
        for (int j = 0; j < Count * kLaneSlices; j++)
            tiles[j / kLaneSlices].operands[lane * kLaneSlices + j % kLaneSlices][block] =
                exchange().from(j / kLaneSlices * kMemberRows + j % kLaneSlices * 16).loadOperand(kExchangeRows, kFullSlices);
    }
    return tiles;
}

/// The thread's samples of its member's tile. `Count` is kTeam, or 1 to give all of them one tile.
Batch<N> batchOfMember<let N : int, let Count : int>(Tile<N> tiles[Count])
{
    let own = teamMember() % Count * kMemberRows + laneInWarp() / kTeam;
    Batch<N> batch;
    [unroll]
    for (int i = 0; i < kLanes * Tile<N>.kBlocks; i++)
    {
        let lane = i % kLanes;
        let block = i / kLanes;
        syncWarp();
        [unroll]
        for (int j = 0; j < Count * kLaneSlices; j++)
            exchange().from(j / kLaneSlices * kMemberRows + j % kLaneSlices * 16).storeOperand(
                kExchangeRows, kFullSlices, tiles[j / kLaneSlices].operands[lane * kLaneSlices + j % kLaneSlices][block]);
        syncWarp();
        uint4 sides[2] = { exchange().load(own), exchange().load(own + kExchangeRows) };
        [unroll]
        for (int j = 0; j < kBlock; j++)
            if (kBlock * block + j < N)
                batch.at[min(kBlock * block + j, N - 1)][lane] = unpackHalves(sides[j / 2 % 2][j / 4])[j % 2];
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
    // Testing the rectified value frees the registers of the unrectified one.
    if (A.shortcut() == ActivationShortcut.ReLU)
        return keepWherePositive(outputGradients, rectify(inputs));
    if (A.shortcut() == ActivationShortcut.SiLU)
        return siluGradient(inputs, outputGradients);
    let x = unpackHalves(opaque(inputs));
    let dy = unpackHalves(outputGradients);
    return packHalves(float2(activationGradient<A>(x.x, dy.x), activationGradient<A>(x.y, dy.y)));
}
