// The cells of the portable and cooperative matrix back ends. The training kernel adds atomically
// to the gradient in a cell's state, and lists the cells that it touches.

import tsnn.backends.cell_table;
import tsnn.backends.launch;
import tsnn.backends.storage;

/// A GPU scans this many cells in the time that it follows one entry of a list.
static const uint kScanAdvantage = 3;

struct CellValues
{
    StructuredBuffer<float2> values;
    StructuredBuffer<uint> halves;
    /// Where the cells start among the weights, counted in pairs of values.
    uint offset;

    float2 load(uint cell)
    {
#if defined(TSNN_BACKEND_COOPMAT) || defined(TSNN_HALF_CELLS)
        let pair = halves[offset + cell];
        return f16tof32(uint2(pair & 0xffff, pair >> 16));
#else
        return values[offset + cell];
#endif
    }

    CellPair loadPair(uint cell) { return load(cell); }

    void expect(uint cells[kLanes]) {}
}

struct CellGradients
{
    RWByteAddressBuffer states;
    RWStructuredBuffer<uint> touched;
    /// Only the other back ends use this.
    RWStructuredBuffer<float2> additions;
    /// The number of samples in the launch, rounded up to whole groups.
    uint stride;

    /// Whether to list a table's touches. Unless the table is much longer than the list, scanning it is
    /// faster.
    bool isListed(CellTable table) { return table.count / kScanAdvantage > table.touches * stride; }

    void add(CellTable table, uint touch, uint firstSample, uint cells[kLanes], float2 sums[kLanes])
    {
        if (isListed(table))
            touched[placeInList(table, touch, firstSample, stride)] = cells[0];
        atomicAdd(states, cells[0] * kCellBytes, sums[0].x);
        atomicAdd(states, cells[0] * kCellBytes + 4, sums[0].y);
    }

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
}

void visitTouchedCells<V : ICellVisitor>(CellGradients gradients, StructuredBuffer<CellTable> tables,
                                         uint tableCount, uint itemsPerTable, uint item, V visitor)
{
    if (item / itemsPerTable >= tableCount)
        return;
    let table = tables[item / itemsPerTable];
    let start = table.firstTouch * gradients.stride;
    let length = table.touches * gradients.stride;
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
}

void storeCell(RWStructuredBuffer<float> values, RWByteAddressBuffer halves, uint index, float2 pair)
{
#if defined(TSNN_BACKEND_COOPMAT)
    halves.Store(4 * index, bit_cast<uint>(half2(pair)));
#else
    values[2 * index] = pair.x;
    values[2 * index + 1] = pair.y;
#endif
}
