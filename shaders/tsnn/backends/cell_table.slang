// What the back ends' cells have in common. See cells.slang.

import tsnn.backends.launch;
import tsnn.backends.storage;

/// A run of cells, such as one level of a grid.
struct CellTable
{
    uint first;
    uint count;
    /// The table's part of the list has `touches` entries for each sample, after `firstTouch` others.
    uint firstTouch;
    uint touches;
}

/// The optimiser's state for a cell fills one sector of a GPU's cache. It begins with room for the gradient.
static const uint kCellBytes = 32;

/// The list keeps one touch of this many consecutive samples together.
static const uint kListRun = 32;

/// Where a touch goes in the list of a launch over `stride` samples.
[ForceInline]
uint placeInList(CellTable table, uint touch, uint sample, uint stride)
{
    return table.firstTouch * stride + (sample / kListRun * table.touches + touch) * kListRun + sample % kListRun;
}

/// Whether `CellValues.expect` does anything. A GPU hides its waits behind other threads.
#if defined(TSNN_BACKEND_CPU)
static const bool kLooksAhead = true;
#else
static const bool kLooksAhead = false;
#endif

/// The first cells, those of coarse levels or of a small grid, stay in a CPU's cache. Expecting
/// them would cost more than it saves.
static const uint kCachedCells = 1 << 19;

#if !defined(TSNN_BACKEND_MMA)
typealias CellPair = float2;

[ForceInline]
CellPair blend(CellPair from, CellPair to, float share) { return from + share * (to - from); }

[ForceInline]
float2 toFloats(CellPair pair) { return pair; }
#endif

interface ICellVisitor
{
    /// A cell for each lane, or a gradient of zero for none. It must clear their gradients in
    /// `states`. `coming` are the cells of the next call, to prefetch.
    void visit(uint cells[kLanes], float2 gradients[kLanes], uint coming[kLanes]);
}

/// Tests the bits, so that NaN is not zero under fast maths.
bool isZero(float2 pair) { return ((asuint(pair.x) | asuint(pair.y)) << 1) == 0; }

/// Part of a cell's state. On CUDA it passes through the cache without pushing the values out.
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
