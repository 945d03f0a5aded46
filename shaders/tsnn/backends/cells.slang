// Weights that a step touches sparsely: pairs of values, called cells, in tables such as a grid's levels.
//
// The training kernel lists the cells that it touches, and the optimiser visits only those. A GPU
// adds gradients atomically as it goes. The CPU lists each addition too, and one worker later makes
// all those of a table, which needs neither atomics nor a copy of the table for each worker.

import tsnn.backends.launch;
import tsnn.backends.storage;
#if defined(TSNN_BACKEND_MMA)
import tsnn.backends.mma_intrinsics;
#endif

/// A run of cells, such as one level of a grid.
struct CellTable
{
    uint first;
    uint count;
    /// The table's part of the list has `touches` entries for each sample, after `firstTouch` others.
    uint firstTouch;
    uint touches;
}

/// The optimiser's state for a cell fills one sector of a GPU's cache, and begins with the gradient.
static const uint kCellBytes = 32;

/// The list keeps one touch of this many consecutive samples together.
static const uint kListRun = 32;

/// A GPU scans this many cells in the time that it follows one entry of a list.
static const uint kScanAdvantage = 3;

/// Whether `CellValues.expect` does anything. A GPU hides its waits behind other threads.
static const bool kLooksAhead = kLanes > 1;

/// The first cells, those of coarse levels or of a small grid, stay in a CPU's cache. Expecting
/// them would cost more than it saves.
static const uint kCachedCells = 1 << 19;

struct CellValues
{
    StructuredBuffer<float2> values;
    StructuredBuffer<uint> halves;
    /// Pairs before the first cell.
    uint offset;

    float2 load(uint cell)
    {
#if defined(TSNN_BACKEND_MMA)
        return unpackHalves(loadReadOnly(halves, offset + cell));
#elif defined(TSNN_BACKEND_COOPMAT)
        let pair = halves[offset + cell];
        return f16tof32(uint2(pair & 0xffff, pair >> 16));
#elif defined(TSNN_BACKEND_CPU)
        return loadPair(values, offset + cell);
#else
        return values[offset + cell];
#endif
    }

    /// A hint that this thread will load these cells after its next weight gradients.
    void expect(uint cells[kLanes])
    {
#if defined(TSNN_BACKEND_CPU)
        addToLookahead(values, offset, cells);
#endif
    }
}

struct CellGradients
{
    RWByteAddressBuffer states;
    RWStructuredBuffer<uint> touched;
    /// On the CPU, what each touch adds.
    RWStructuredBuffer<float2> additions;
    /// Samples in the launch, masked ones included.
    uint stride;

    /// Whether to list a table's touches. A GPU would rather scan a table that is not much longer.
    bool isListed(CellTable table)
    {
#if defined(TSNN_BACKEND_CPU)
        return true;
#else
        return table.count / kScanAdvantage > table.touches * stride;
#endif
    }

    /// Adds to a cell's gradient for each of the samples from `firstSample`. Every sample must come
    /// once for each of the table's touches.
    void add(CellTable table, uint touch, uint firstSample, uint cells[kLanes], float2 sums[kLanes])
    {
        let run = firstSample / kListRun * table.touches + touch;
        let place = table.firstTouch * stride + run * kListRun + firstSample % kListRun;
#if defined(TSNN_BACKEND_CPU)
        storeAndPrefetch(touched, place, cells, table.touches * kListRun);
        storeAndPrefetch(additions, place, sums, table.touches * kListRun);
#else
        if (isListed(table))
            touched[place] = cells[0];
#if defined(TSNN_BACKEND_MMA)
        atomicAdd2(states, cells[0] * kCellBytes, sums[0]);
#else
        atomicAdd(states, cells[0] * kCellBytes, sums[0].x);
        atomicAdd(states, cells[0] * kCellBytes + 4, sums[0].y);
#endif
#endif
    }

#if !defined(TSNN_BACKEND_CPU)
    /// Whether this thread is the one to update a cell, which the list may hold many times. The
    /// winner leaves a mark in place of the gradient that it saw, and must then clear that.
    bool claim(uint cell, float2 seen)
    {
        static const uint kClaimed = 0xffffdeadu;
        let bits = asuint(seen);
        if (any(bits == kClaimed))
            return false;
        let expected = bits.x != 0 ? bits.x : bits.y;
        uint found;
        states.InterlockedCompareExchange(cell * kCellBytes + (bits.x != 0 ? 0 : 4), expected, kClaimed, found);
        return found == expected;
    }
#endif
}

interface ICellVisitor
{
    /// A cell for each lane, or a gradient of zero for none. It must clear their gradients in
    /// `states`. `coming` are the cells of the next call, to prefetch.
    void visit(uint cells[kLanes], float2 gradients[kLanes], uint coming[kLanes]);
}

/// Visits once every cell of `tables` that has a gradient. A GPU gives each table `itemsPerTable`
/// threads, and the CPU one; `item` counts them.
void visitTouchedCells<V : ICellVisitor>(CellGradients gradients, StructuredBuffer<CellTable> tables,
                                         uint tableCount, uint itemsPerTable, uint item, V visitor)
{
    if (item / itemsPerTable >= tableCount)
        return;
    let table = tables[item / itemsPerTable];
    let start = table.firstTouch * gradients.stride;
    let length = table.touches * gradients.stride;
#if defined(TSNN_BACKEND_CPU)
    let distinct = mergeTouches(gradients.touched, gradients.additions, start, length, table.first, table.count);
    for (uint first = 0; first < distinct; first += kLanes)
    {
        uint cells[kLanes], coming[kLanes];
        float2 sums[kLanes];
        loadPadded(gradients.touched, start + first, start + distinct, table.first, cells);
        loadPadded(gradients.additions, start + first, start + distinct, float2(0), sums);
        loadPadded(gradients.touched, start + first + kLanes, start + distinct, table.first, coming);
        visitor.visit(cells, sums, coming);
    }
#else
    let listed = gradients.isListed(table);
    for (uint i = item % itemsPerTable; i < (listed ? length : table.count); i += itemsPerTable)
    {
        let cell = listed ? gradients.touched[start + i] : table.first + i;
        let sums = loadAs<float2>(gradients.states, cell * kCellBytes);
        if (isZero(sums))
            continue;
        if (!listed || gradients.claim(cell, sums))
            visitor.visit({ cell }, { sums }, { cell });
    }
#endif
}

/// Tests the bits, so that NaN is not zero under fast maths.
bool isZero(float2 pair) { return ((asuint(pair.x) | asuint(pair.y)) << 1) == 0; }

/// Writes the pair at `index` to the one copy that `CellValues.load` reads on this back end.
void storeCell(RWStructuredBuffer<float> values, RWByteAddressBuffer halves, uint index, float2 pair)
{
#if defined(TSNN_BACKEND_MMA)
    halves.Store(4 * index, packHalves(pair));
#elif defined(TSNN_BACKEND_COOPMAT)
    halves.Store(4 * index, bit_cast<uint>(half2(pair)));
#else
    values[2 * index] = pair.x;
    values[2 * index + 1] = pair.y;
#endif
}

#if defined(TSNN_BACKEND_CPU)
/// One load of eight bytes, which lets more of them be in flight than two of four.
float2 loadPair(StructuredBuffer<float2> buffer, uint index)
{
    __intrinsic_asm "__builtin_bit_cast($TR, uint64_t(((const volatile uint64_t*)$0.data)[$1]))";
}

void addToLookahead(StructuredBuffer<float2> buffer, uint first, uint indices[kLanes])
{
    __intrinsic_asm "tsnn::lookahead.add($0.data + $1, $2)";
}

/// Stores a value for each lane, and prepares to store as many again, `ahead` elements on.
void storeAndPrefetch<T>(RWStructuredBuffer<T> buffer, uint first, T values[kLanes], uint ahead)
{
    __requirePrelude("#include \"tsnn/backends/cpu_cells.h\"\n");
    __intrinsic_asm "tsnn::storeAndPrefetch($0.data + $1, $2, $3)";
}

/// A value for each lane from `first`, with `padding` from `end` on.
void loadPadded<T>(RWStructuredBuffer<T> buffer, uint first, uint end, T padding, out T values[kLanes])
{
    __intrinsic_asm "tsnn::loadPadded($0.data, $1, $2, $3, $4)";
}

uint mergeTouches(RWStructuredBuffer<uint> cells, RWStructuredBuffer<float2> additions, uint start,
                  uint length, uint firstCell, uint cellCount)
{
    __requirePrelude("#include \"tsnn/backends/cpu_cells.h\"\n");
    __intrinsic_asm "tsnn::mergeTouches($0.data + $2, (tsnn::Pair*)$1.data + $2, $3, $4, $5)";
}
#endif

/// A hint that the CPU will soon use this byte of a buffer.
void prefetch<Buffer>(Buffer buffer, uint address)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "__builtin_prefetch((const char*)$0.data + $1, 0, 2)";
#endif
}
