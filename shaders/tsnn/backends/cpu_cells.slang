// The CPU's cells. The training kernel only lists what it would add to each cell. Later, one worker
// sums the list of each table, which needs neither atomics nor a copy of the table for each worker.

import tsnn.backends.cell_table;
import tsnn.backends.launch;

struct CellValues
{
    StructuredBuffer<float2> values;
    StructuredBuffer<uint> halves;
    /// Where the cells start among the weights, counted in pairs of values.
    uint offset;

    float2 load(uint cell) { return loadWhole(values, offset + cell); }
    CellPair loadPair(uint cell) { return load(cell); }

    /// Queues the cells, to be prefetched while the next weight gradients are computed
    /// (cpu_lookahead.h).
    void expect(uint cells[kLanes]) { addToLookahead(values, offset, cells); }
}

struct CellGradients
{
    RWByteAddressBuffer states;
    RWStructuredBuffer<uint> touched;
    /// What each touch adds.
    RWStructuredBuffer<float2> additions;
    /// The number of samples in the launch, rounded up to whole groups.
    uint stride;

    void add(CellTable table, uint touch, uint firstSample, uint cells[kLanes], float2 sums[kLanes])
    {
        let place = placeInList(table, touch, firstSample, stride);
        storeAndPrefetch(touched, place, cells, table.touches * kListRun);
        storeAndPrefetch(additions, place, sums, table.touches * kListRun);
    }
}

/// `itemsPerTable` must be 1.
void visitTouchedCells<V : ICellVisitor>(CellGradients gradients, StructuredBuffer<CellTable> tables,
                                         uint tableCount, uint itemsPerTable, uint item, V visitor)
{
    if (item >= tableCount)
        return;
    let table = tables[item];
    let start = table.firstTouch * gradients.stride;
    let length = table.touches * gradients.stride;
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
}

void storeCell(RWStructuredBuffer<float> values, RWByteAddressBuffer halves, uint index, float2 pair)
{
    values[2 * index] = pair.x;
    values[2 * index + 1] = pair.y;
}

/// Reads both floats in one load. A processor can wait for only so many loads at a time.
float2 loadWhole(StructuredBuffer<float2> buffer, uint index)
{
    __intrinsic_asm "__builtin_bit_cast($TR, uint64_t(((const volatile uint64_t*)$0.data)[$1]))";
}

void addToLookahead(StructuredBuffer<float2> buffer, uint first, uint indices[kLanes])
{
    __intrinsic_asm "tsnn::lookahead.add($0.data + $1, $2)";
}

/// Stores a value for each lane, and prefetches the place `ahead` elements on, where the next store
/// goes.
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
