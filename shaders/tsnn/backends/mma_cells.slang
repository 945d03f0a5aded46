// The cells of the mma back end. Gradients are added atomically, in buffers apart from the optimiser's
// state, so that they and the values fit in the L2 cache. How they are added depends on how many cells
// a table has, compared with the number of times that a step touches it:
//
//   small    In float32, to one of several replicas, so that threads do not queue for a few addresses.
//   middling In half precision, to `additions`, which the optimiser scans.
//   large    The same, but the optimiser follows a list of the touched cells.

import tsnn.backends.cell_table;
import tsnn.backends.launch;
import tsnn.backends.mma_intrinsics;
import tsnn.backends.storage;

/// The optimiser scans this many cells in the time that it follows one entry of a list.
static const uint kScanAdvantage = 16;
/// How many cells each thread of a warp scans, before the warp divides those that have a gradient among
/// its threads.
static const uint kScanDepth = 6;
static const int kMostReplicaBits = 5;
/// A batch larger than this gets no more room for replicas, so that they stay in the cache.
static const uint kMostReplicaStride = 16384;

/// A cell's two values in half precision, packed into one word.
typealias CellPair = uint;

CellPair blend(CellPair from, CellPair to, float share) { return lerpHalves(from, to, share); }
float2 toFloats(CellPair pair) { return unpackHalves(pair); }

struct CellValues
{
    StructuredBuffer<float2> values;
    StructuredBuffer<uint> halves;
    /// Where the cells start among the weights, counted in pairs of values.
    uint offset;

    CellPair loadPair(uint cell) { return loadReadOnly(halves, offset + cell, 0); }
    float2 load(uint cell) { return toFloats(loadPair(cell)); }

    void expect(uint cells[kLanes]) {}
}

struct CellGradients
{
    RWByteAddressBuffer states;
    /// The list of touched cells. A small table needs no list, and keeps its replicas in its part
    /// instead. The host must clear this buffer when `stride` changes.
    RWByteAddressBuffer touched;
    /// Each cell's gradient, as two half-precision sums.
    RWByteAddressBuffer additions;
    /// The number of samples in the launch, rounded up to whole groups.
    uint stride;

    bool isListed(CellTable table) { return table.count / kScanAdvantage > table.touches * stride; }

    /// How many entries there is room for in a table's replicas. The last one stores the `gap` of
    /// `addJoined`.
    ///
    /// An entry holds two gradients: one for its own cell, and one for the cell that is `gap` further
    /// on.
    uint room(CellTable table) { return table.touches * (min(stride, kMostReplicaStride) / 4); }

    bool isSmall(CellTable table) { return table.count < room(table); }

    /// How many replicas a small table has, which is a power of two.
    uint replicas(CellTable table)
    {
        return 1u << clamp(leadingZeros(table.count) - leadingZeros(room(table)) - 1, 0, kMostReplicaBits);
    }

    /// The word of `touched` at which an entry starts.
    uint wordOf(CellTable table, uint entry) { return table.firstTouch * stride + 4 * entry; }

    uint ownWord(CellTable table, uint sample, uint cell)
    {
        return wordOf(table, (sample / kListRun & replicas(table) - 1) * table.count + cell - table.first);
    }

    /// For a small table: adds to `cell` and to the cell `gap` further on, with one atomic operation.
    void addJoined(CellTable table, uint sample, uint cell, uint gap, float4 sums)
    {
        atomicAdd4(touched, ownWord(table, sample, cell), 0, sums);
        if (sample == 0)
            storeAs(touched, 4 * wordOf(table, room(table) - 1), gap);
    }

    void add(CellTable table, uint touch, uint firstSample, uint cells[kLanes], float2 sums[kLanes])
    {
        if (isSmall(table))
        {
            atomicAdd2(touched, ownWord(table, firstSample, cells[0]), sums[0]);
            return;
        }
        atomicAddHalves(additions, cells[0], packHalves(sums[0]));
        if (isListed(table))
            storeAs(touched, 4 * placeInList(table, touch, firstSample, stride), cells[0]);
    }
}

/// Visits a cell whose gradient is in half precision. A sum that overflowed is clamped, and keeps its
/// sign.
void visitHalves<V : ICellVisitor>(V visitor, uint cell, uint pair)
{
    let sums = clamp(unpackHalves(pair), -kLargestHalf, kLargestHalf);
    if (!isZero(sums))
        visitor.visit({ cell }, { sums }, { cell });
}

void visitReplicas<V : ICellVisitor>(CellGradients gradients, CellTable table, uint items, uint item, V visitor)
{
    let count = gradients.replicas(table);
    let gap = loadAs<uint>(gradients.touched, 4 * gradients.wordOf(table, gradients.room(table) - 1));
    for (uint i = item; i < table.count; i += items)
    {
        let own = 4 * gradients.wordOf(table, i);
        // Cell i also gets the second gradient of entry i - gap. If there is no such entry, it reads
        // one of the last entries, whose second gradients are zero.
        let joined = 4 * gradients.wordOf(table, i >= gap ? i - gap : i + table.count - gap) + 8;
        var sums = float2(0);
        for (uint replica = 0; replica < count; replica++)
            sums += loadAs<float2>(gradients.touched, own + 16 * table.count * replica) +
                    loadAs<float2>(gradients.touched, joined + 16 * table.count * replica);
        for (uint replica = 0; replica < count; replica++)
        {
            storeAs(gradients.touched, own + 16 * table.count * replica, float2(0));
            storeAs(gradients.touched, joined + 16 * table.count * replica, float2(0));
        }
        if (!isZero(sums))
            visitor.visit({ table.first + i }, { sums }, { table.first + i });
    }
}

/// The list may hold a cell many times. The first thread to take its gradient leaves none for the others.
void visitListed<V : ICellVisitor>(CellGradients gradients, CellTable table, uint items, uint item, V visitor)
{
    for (uint i = item; i < table.touches * gradients.stride; i += items)
    {
        let cell = loadAs<uint>(gradients.touched, 4 * (table.firstTouch * gradients.stride + i));
        visitHalves(visitor, cell, takeWord(gradients.additions, cell));
    }
}

/// Scans the whole table. Few cells have a gradient, so a warp first gathers those in a queue, which
/// then gives all its threads work.
void visitScanned<V : ICellVisitor>(CellGradients gradients, CellTable table, uint items, uint item, V visitor)
{
    static const int kRun = 32 * kScanDepth;
    let queue = sharedRows<2, kWarps * kRun / 2>().from(warpInGroup() * kRun / 2);
    let end = table.first + table.count;
    for (uint first = table.first + item / 32 * kRun; first < end; first += items * kScanDepth)
    {
        uint pairs[kScanDepth];
        [unroll]
        for (uint i = 0; i < kScanDepth; i++)
        {
            let cell = first + 32 * i + laneInWarp();
            pairs[i] = cell < end ? loadAs<uint>(gradients.additions, 4 * cell) : 0;
        }
        uint queued = 0;
        syncWarp();
        [unroll]
        for (uint i = 0; i < kScanDepth; i++)
        {
            let cell = first + 32 * i + laneInWarp();
            let found = ballot(pairs[i] != 0);
            if (pairs[i] != 0)
            {
                queue.storePair(queued + countbits(found & (1u << laneInWarp()) - 1), uint2(cell, pairs[i]));
                storeAs(gradients.additions, 4 * cell, 0u);
            }
            queued += countbits(found);
        }
        syncWarp();
        for (uint i = laneInWarp(); i < queued; i += 32)
        {
            let entry = queue.loadPair(i);
            visitHalves(visitor, entry.x, entry.y);
        }
    }
}

/// `itemsPerTable` must be a multiple of 32, and `item` must be a multiple of 32 in each warp's first
/// thread.
void visitTouchedCells<V : ICellVisitor>(CellGradients gradients, StructuredBuffer<CellTable> tables,
                                         uint tableCount, uint itemsPerTable, uint item, V visitor)
{
    if (item / itemsPerTable >= tableCount)
        return;
    let table = tables[item / itemsPerTable];
    if (gradients.isSmall(table))
        visitReplicas(gradients, table, itemsPerTable, item % itemsPerTable, visitor);
    else if (gradients.isListed(table))
        visitListed(gradients, table, itemsPerTable, item % itemsPerTable, visitor);
    else
        visitScanned(gradients, table, itemsPerTable, item % itemsPerTable, visitor);
}

void storeCell(RWStructuredBuffer<float> values, RWByteAddressBuffer halves, uint index, float2 pair)
{
    storeAs(halves, 4 * index, packHalves(pair));
}
