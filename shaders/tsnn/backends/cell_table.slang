// What the back ends' cells have in common. See cells.slang.

import tsnn.backends.launch;
import tsnn.backends.storage;

/// A run of cells, such as one level of a grid.
struct CellTable
{
    uint first;
    uint count;
    /// Each sample touches this table `touches` times, and the tables before it `firstTouch` times in
    /// all. That fixes the table's part of the list of touched cells.
    uint firstTouch;
    uint touches;
}

/// The size of the optimiser's state for one cell. It is one sector, the unit in which a GPU's cache
/// reads memory. The state begins with room for the gradient.
static const uint kCellBytes = 32;

/// In the list, the same touch of this many consecutive samples is stored side by side.
static const uint kListRun = 32;

/// Where a touch goes in the list of a launch over `stride` samples.
[ForceInline]
uint placeInList(CellTable table, uint touch, uint sample, uint stride)
{
    return table.firstTouch * stride + (sample / kListRun * table.touches + touch) * kListRun + sample % kListRun;
}

/// Whether `CellValues.expect` prefetches. A GPU has no need to, since other threads run while one
/// waits.
#if defined(TSNN_BACKEND_CPU)
static const bool kLooksAhead = true;
#else
static const bool kLooksAhead = false;
#endif

/// The first cells, those of coarse levels or of a small grid, stay in a CPU's cache. Prefetching them
/// would cost more than it saves.
static const uint kCachedCells = 1 << 19;

#if !defined(TSNN_BACKEND_MMA) || defined(TSNN_PLAIN_CELLS)
typealias CellPair = float2;

[ForceInline]
CellPair blend(CellPair from, CellPair to, float share) { return from + share * (to - from); }

[ForceInline]
float2 toFloats(CellPair pair) { return pair; }
#endif

interface ICellVisitor
{
    /// Updates one cell in each lane. A lane with a gradient of zero has no cell. It must clear the
    /// cells' gradients in `states`. `coming` are the cells of the next call, which it may prefetch.
    void visit(uint cells[kLanes], float2 gradients[kLanes], uint coming[kLanes]);
}

/// Tests the bits, so that NaN is not zero under fast maths.
bool isZero(float2 pair) { return ((asuint(pair.x) | asuint(pair.y)) << 1) == 0; }

/// Loads part of a cell's state. On CUDA the load is marked as streaming, so that it does not push the
/// cells' values out of the cache.
T loadState<T>(RWByteAddressBuffer states, uint address)
{
#if defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "__ldcs(($TR*)((char*)$0.data + $1))";
#else
    return loadAs<T>(states, address);
#endif
}

void storeState<T>(RWByteAddressBuffer states, uint address, T value)
{
#if defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "__stcs(($T2*)((char*)$0.data + $1), $2)";
#else
    storeAs(states, address, value);
#endif
}

/// A hint that the CPU will soon use this byte of a buffer.
void prefetch<Buffer>(Buffer buffer, uint address)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "__builtin_prefetch((const char*)$0.data + $1, 0, 2)";
#endif
}
