// Slang's names for the functions of mma_prelude.cuh.

__exported import tsnn.backends.team;

static const int kWarps = kGroupThreads / 32;
static const float kLargestHalf = 65504;

uint laneInWarp() { return gThreadInGroup % 32; }
uint warpInGroup() { return gWarpInGroup; }
void syncWarp() { __intrinsic_asm "__syncwarp()"; }
/// The votes of all the warp's threads, one bit each.
uint ballot(bool vote) { __intrinsic_asm "__ballot_sync(~0u, $0)"; }
int leadingZeros(uint word) { __intrinsic_asm "__clz($0)"; }

float4 mmaFloat(uint4 a, uint2 b, float4 c) { __intrinsic_asm "tsnn::mmaFloat($0, $1, $2)"; }
uint2 mmaHalf(uint4 a, uint2 b, uint2 c) { __intrinsic_asm "tsnn::mmaHalf($0, $1, $2)"; }
uint transpose8x8(uint matrix) { __intrinsic_asm "tsnn::transpose8x8($0)"; }

[__readNone] uint packHalves(float2 pair) { __intrinsic_asm "tsnn::packHalves($0)"; }
[__readNone] float2 unpackHalves(uint pair) { __intrinsic_asm "tsnn::unpackHalves($0)"; }
[__readNone] uint rectify(uint pair) { __intrinsic_asm "tsnn::rectify($0)"; }
[__readNone] uint keepWherePositive(uint pair, uint test) { __intrinsic_asm "tsnn::keepWherePositive($0, $1)"; }
[__readNone] uint silu(uint pair) { __intrinsic_asm "tsnn::silu($0)"; }
[__readNone] uint siluGradient(uint pair, uint gradient) { __intrinsic_asm "tsnn::siluGradient($0, $1)"; }
[__readNone] uint lerpHalves(uint from, uint to, float share) { __intrinsic_asm "tsnn::lerpHalves($0, $1, $2)"; }
uint opaque(uint pair) { __intrinsic_asm "tsnn::opaque($0)"; }

/// The element at `first + index`. Loads with the same `first` share the work of finding its address.
T loadReadOnly<T>(StructuredBuffer<T> buffer, uint first, uint index) { __intrinsic_asm "__ldg(tsnn::settled($0.data + $1) + $2)"; }

void storeLowHalf(RWByteAddressBuffer halves, uint index, uint pair)
{
    __intrinsic_asm "((unsigned short*)$0.data)[$1] = $2";
}

// Atomic additions. `index` counts 4-byte words.
void atomicAdd2(RWByteAddressBuffer sums, uint index, float2 value) { __intrinsic_asm "tsnn::atomicAdd2((float*)$0.data + $1, $2)"; }
void atomicAdd4(RWByteAddressBuffer sums, uint first, uint index, float4 value) { __intrinsic_asm "tsnn::atomicAdd4((float*)$0.data + $1 + $2, $3)"; }
void atomicAddHalves(RWByteAddressBuffer sums, uint index, uint pair) { __intrinsic_asm "tsnn::atomicAddHalves((unsigned*)$0.data + $1, $2)"; }

/// Reads a word and leaves zero, atomically.
uint takeWord(RWByteAddressBuffer words, uint index) { __intrinsic_asm "atomicExch((unsigned*)$0.data + $1, 0u)"; }

/// Shared memory in rows of 16 bytes. Eight rows are one 8x8 matrix of halves.
struct SharedRows
{
    uint address;

    SharedRows from(uint row) { return { address + 16 * row }; }

    uint4 load(uint row) { return loadShared(from(row).address); }
    void store(uint row, uint4 words) { storeShared(from(row).address, words); }

    /// Loads two words. `index` counts such pairs, of which a row has two.
    uint2 loadPair(uint index) { return loadSharedPair(address + 8 * index); }
    void storePair(uint index, uint2 words) { storeShared(address + 8 * index, words); }

    /// A 16x16 block whose second side starts at the row `side`. Unless `full`, it has only 8 rows.
    uint4 loadOperand(uint side, bool full)
    {
        return loadMatrices(from(laneInWarp() / 16 * side + laneInWarp() % (full ? 16 : 8)).address);
    }

    void storeOperand(uint side, bool full, uint4 operand)
    {
        storeMatrices(address, laneInWarp(), side, full, operand);
    }

    /// Four matrices, transposed. Each thread gives one of their rows.
    uint4 loadTransposed(uint row) { return loadMatricesTransposed(from(row).address); }
}

/// An array in shared memory. `Use` says which: 0 is the exchange (mma_tile.slang), 1 the stage
/// (mma_gradient.slang), 2 the optimiser's queue (mma_cells.slang) and 3 the held weights
/// (wgmma.slang).
SharedRows sharedRows<let Use : int, let Rows : int>() { return { sharedAddress(Use, Rows) }; }

uint sharedAddress(constexpr int use, constexpr int rows) { __intrinsic_asm "(tsnn::sharedAddress<$0, $1>())"; }
uint4 loadShared(uint address) { __intrinsic_asm "tsnn::loadShared($0)"; }
uint2 loadSharedPair(uint address) { __intrinsic_asm "tsnn::loadSharedPair($0)"; }
void storeShared<let N : int>(uint address, vector<uint, N> words) { __intrinsic_asm "tsnn::storeShared($0, $1)"; }
uint4 loadMatrices(uint address) { __intrinsic_asm "tsnn::loadMatrices($0)"; }
uint4 loadMatricesTransposed(uint address) { __intrinsic_asm "tsnn::loadMatricesTransposed($0)"; }

void storeMatrices(uint address, uint lane, uint side, bool full, uint4 operand)
{
    __intrinsic_asm "tsnn::storeMatrices($0, $1, $2, $3, $4)";
}
