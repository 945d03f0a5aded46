// Forward products with the H100's `wgmma` instruction, for a network whose TSNN_HELD_WEIGHTS values
// fit in shared memory. One instruction multiplies the samples of four warps, so a weight is read once
// for all four, where `mma.sync` reads it once for each. The tiles are those of mma_tile.slang.

import tsnn.backends.contract;
import tsnn.backends.mma_intrinsics;
import tsnn.backends.mma_tile;

/// While this is set, a layer's `forward` only copies its weights to shared memory.
static bool gIsHolding = false;

struct HeldDense<let In : int, let Out : int, let Bias : bool>
{
    typealias Layout = DenseLayout<In, Out, Bias>;
    static const int kBlocks = Layout.kInBlocks * Layout.kOutBlocks;
    /// Rows of shared memory for a block of weights: four 8x8 matrices.
    static const int kBlockRows = 32;

    /// Where a block of weights starts. All the blocks that read the same inputs are stored together,
    /// so that one product can give all the outputs.
    static uint rowOf(uint offset, uint outBlock, uint inBlock)
    {
        return offset / 8 + (inBlock * Layout.kOutBlocks + outBlock) * kBlockRows;
    }

    static void hold(Weights weights, uint offset)
    {
        [unroll]
        for (uint first = 0; first < kBlocks; first += kWarps)
        {
            let block = min(first + warpInGroup(), kBlocks - 1);
            let fragment = loadReadOnly(weights.halves, offset / 8 + laneInWarp() + block * kBlockRows, 0);
            heldRows().from(rowOf(offset, block / Layout.kInBlocks, block % Layout.kInBlocks))
                .storeOperand(kBlockRows / 2, true, fragment);
        }
    }

    /// `y` must start as the biases, if the layer has any.
    static void forward(uint offset, Tile<In> x, inout Tile<Out> y)
    {
        pin(x);
        if (Bias)
            pin(y);
        beginProducts();
        [unroll]
        for (int i = 0; i < kSlices * Layout.kInBlocks; i++)
        {
            let slice = i % kSlices;
            let inBlock = i / kSlices;
            addProduct(y.operands[slice], x.operands[slice][inBlock], heldRows().address,
                       rowOf(offset, 0, inBlock), Bias || inBlock > 0);
        }
        finishProducts();
        pin(y);
    }
}

SharedRows heldRows() { return sharedRows<3, TSNN_HELD_WEIGHTS / 8>(); }

/// Products run asynchronously. This stops the compiler from moving other work on the tile across their
/// start or their end.
void pin<let N : int>(inout Tile<N> tile)
{
    [unroll]
    for (int i = 0; i < 4 * kSlices * Tile<N>.kBlocks; i++)
        tile.operands[i / 4 % kSlices][i / 4 / kSlices][i % 4] = opaque(tile.operands[i / 4 % kSlices][i / 4 / kSlices][i % 4]);
}

void beginProducts()
{
    __requirePrelude("#include \"tsnn/backends/wgmma_prelude.cuh\"\n");
    __intrinsic_asm "tsnn::beginProducts()";
}

/// Adds the product to `sums` if `adds` is set, and otherwise overwrites them.
void addProduct<let Blocks : int>(inout uint4 sums[Blocks], uint4 a, uint address, uint row, bool adds)
{
    __intrinsic_asm "tsnn::addProduct($0->m_data, $1, $2, $3, $4)";
}

void finishProducts() { __intrinsic_asm "tsnn::finishProducts()"; }
void finishHolding() { __intrinsic_asm "tsnn::finishHolding()"; }
