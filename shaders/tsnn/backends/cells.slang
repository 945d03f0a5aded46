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
    /// The table has rows [firstTouch, firstTouch + touches) of the list. A row has a cell for each sample.
    uint firstTouch;
    uint touches;
}

/// The optimiser's 32 bytes for a cell are its gradient, its two moments, how often it has been
/// updated, and the step of its last update.
static const uint kCellBytes = 32;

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
#else
        return values[offset + cell];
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

    /// Whether to list a table's touches. A GPU would rather scan a table that is smaller than its list.
    bool isListed(CellTable table)
    {
#if defined(TSNN_BACKEND_CPU)
        return true;
#else
        return table.count > table.touches * stride;
#endif
    }

    /// Adds to a cell's gradient. Every sample must call this once for each of the table's touches.
    void add(CellTable table, uint touch, uint sample, uint cell, float2 gradient)
    {
        let place = (table.firstTouch + touch) * stride + sample;
        if (isListed(table))
            touched[place] = cell;
#if defined(TSNN_BACKEND_CPU)
        additions[place] = gradient;
#elif defined(TSNN_BACKEND_MMA)
        atomicAdd2(states, cell * kCellBytes, gradient);
#else
        atomicAdd(states, cell * kCellBytes, gradient.x);
        atomicAdd(states, cell * kCellBytes + 4, gradient.y);
#endif
    }

    /// Notes that the cell is updated at `step`, and returns the step noted before. Of several
    /// threads that do so, all but one get `step` back.
    uint claim(uint cell, uint step)
    {
        let address = cell * kCellBytes + 28;
        uint before;
#if defined(TSNN_BACKEND_CPU)
        before = states.Load(address);
        states.Store(address, step);
#else
        // Steps only grow, so this is an exchange, for which slangpy emits invalid SPIR-V.
        states.InterlockedMax(address, step, before);
#endif
        return before;
    }
}

interface ICellVisitor
{
    /// May be called several times for a cell, at once, and for cells without a gradient.
    void visit(uint cell);

    /// A hint that `visit` will follow.
    void expect(uint cell);
}

/// Visits every cell of `tables` that has a gradient. A GPU gives each table `itemsPerTable`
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
    let ahead = 24u;
    for (uint i = 0; i < length; i++)
    {
        prefetch(gradients.states, gradients.touched[start + min(i + ahead, length - 1)] * kCellBytes);
        let address = gradients.touched[start + i] * kCellBytes;
        gradients.states.Store<float2>(address, gradients.states.Load<float2>(address) + gradients.additions[start + i]);
    }
    for (uint i = 0; i < min(length, table.count); i++)
    {
        if (table.count > length)
            visitor.expect(gradients.touched[start + min(i + ahead, length - 1)]);
        visitor.visit(table.count > length ? gradients.touched[start + i] : table.first + i);
    }
#else
    let i = item % itemsPerTable;
    if (i < min(length, table.count))
        visitor.visit(gradients.isListed(table) ? gradients.touched[start + i] : table.first + i);
#endif
}

/// Writes the half-precision copy of the pair at `index`, on a back end that reads one.
void storeHalfPair(RWByteAddressBuffer halves, uint index, float2 pair)
{
#if defined(TSNN_BACKEND_MMA)
    halves.Store(4 * index, packHalves(pair));
#elif defined(TSNN_BACKEND_COOPMAT)
    halves.Store<half2>(4 * index, half2(pair));
#endif
}

/// A hint that the CPU will soon write at this byte of a buffer.
void prefetch<Buffer>(Buffer buffer, uint address)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "__builtin_prefetch((const char*)$0.data + $1, 1)";
#endif
}
