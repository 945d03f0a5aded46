// The optimiser's step for cells. A cell without a gradient keeps its value and its moments, and
// counts its own updates. Cells have no weight decay.

import tsnn.backend;
import tsnn.optimizers.optimizer;

/// A cell's count of updates stops here. By then Adam's correction for its first steps has faded.
static const uint kMostUpdates = 0xffff;

/// All of a cell's state, in 32 bytes so that an update reads and writes one sector of the cache. The
/// count of updates takes the lowest byte of each of the two first moments. Until a cell's first
/// update, its value is only in the buffer of weights.
struct CellState
{
    /// The gradient, then the value.
    float4 head;
    /// The first moments, then the second.
    uint4 tail;

    static CellState load(RWByteAddressBuffer states, uint cell)
    {
        return { loadState<float4>(states, cell * kCellBytes), loadState<uint4>(states, cell * kCellBytes + 16) };
    }

    property uint updates { get { return (tail.x & 0xff) << 8 | tail.y & 0xff; } }

    /// The cell's value in float32. A back end that reads half precision never updates `values`.
    float2 value(RWStructuredBuffer<float> values, uint index)
    {
        return updates != 0 ? head.zw : float2(values[2 * index], values[2 * index + 1]);
    }
}

struct SparseState
{
    CellGradients gradients;
    StructuredBuffer<CellTable> tables;
    uint tableCount;
    uint itemsPerTable;
    /// With averaging, the step of each cell's last update.
    RWStructuredBuffer<uint> lastSteps;
}

/// A cell for each lane, with the optimiser's state for it. The first index picks one of its values.
struct CellBatch
{
    float values[2][kLanes];
    float sums[2][kLanes];
    uint firstMoments[2][kLanes];
    float secondMoments[2][kLanes];
    /// Each cell's count of updates, this one included. It is zero in a lane that has no cell.
    int updates[kLanes];
}

/// Updates cells, which follow the dense weights in the buffers of `dense`. A cell's moving average
/// changes only when the cell does, and then catches up on the steps in between.
struct CellStep<Rule : IUpdateRule> : ICellVisitor
{
    DenseState dense;
    SparseState sparse;
    StepSettings settings;
    uint step;
    bool skip;

    /// The prefetches are spread among the work, so that the two overlap.
    void visit(uint cells[kLanes], float2 sums[kLanes], uint coming[kLanes])
    {
        CellBatch batch = {};
        for (int lane = 0; lane < kLanes; lane++)
        {
            prefetch(sparse.gradients.states, coming[lane] * kCellBytes);
            if (skip)
                storeAs(sparse.gradients.states, cells[lane] * kCellBytes, float2(0));
            else if (!isZero(sums[lane]))
                load(cells[lane], sums[lane], lane, batch);
        }
        let before = batch.values;
        for (int lane = 0; lane < kLanes; lane++)
        {
            [ForceUnroll]
            for (int i = 0; i < 2; i++)
            {
                Moments moments = { asfloat(batch.firstMoments[i][lane] & ~0xffu), batch.secondMoments[i][lane] };
                batch.values[i][lane] = settings.update<Rule>(
                    before[i][lane], before[i][lane], batch.sums[i][lane], float(max(batch.updates[lane], 1)), moments);
                let counted = uint(batch.updates[lane]) >> (8 - 8 * i) & 0xff;
                batch.firstMoments[i][lane] = (asuint(moments.first) + 0x80) & ~0xffu | counted;
                batch.secondMoments[i][lane] = moments.second;
            }
        }
        for (int lane = 0; lane < kLanes; lane++)
        {
            prefetch(dense.values, 4 * (dense.count + 2 * coming[lane]));
            if (batch.updates[lane] != 0)
                store(cells[lane], lane, batch);
        }
        if (settings.averaging.isOn)
            average(cells, before, batch);
    }

    void load(uint cell, float2 sums, int lane, inout CellBatch batch)
    {
        let state = CellState.load(sparse.gradients.states, cell);
        let value = state.value(dense.values, dense.count / 2 + cell);
        [unroll]
        for (int i = 0; i < 2; i++)
        {
            batch.values[i][lane] = value[i];
            batch.sums[i][lane] = sums[i];
            batch.firstMoments[i][lane] = state.tail[i];
            batch.secondMoments[i][lane] = asfloat(state.tail[2 + i]);
        }
        batch.updates[lane] = int(min(state.updates + 1, kMostUpdates));
    }

    void store(uint cell, int lane, __constref CellBatch batch)
    {
        let value = float2(batch.values[0][lane], batch.values[1][lane]);
        let tail = uint4(batch.firstMoments[0][lane], batch.firstMoments[1][lane],
                         asuint(batch.secondMoments[0][lane]), asuint(batch.secondMoments[1][lane]));
        storeState(sparse.gradients.states, cell * kCellBytes, float4(0, 0, value));
        storeState(sparse.gradients.states, cell * kCellBytes + 16, tail);
        storeCell(dense.values, dense.halves, dense.count / 2 + cell, value);
    }

    void average(uint cells[kLanes], float before[2][kLanes], __constref CellBatch batch)
    {
        float keptSinceLast[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            keptSinceLast[lane] = settings.averaging.kept(sparse.lastSteps[cells[lane]], step - 1);
        let kept = settings.averaging.kept(step - 1, step);
        for (int lane = 0; lane < kLanes; lane++)
            for (int i = 0; i < 2 && batch.updates[lane] != 0; i++)
            {
                let index = dense.count + 2 * cells[lane] + i;
                let current = lerp(before[i][lane], dense.average[index], keptSinceLast[lane]);
                dense.average[index] = lerp(batch.values[i][lane], current, kept);
                sparse.lastSteps[cells[lane]] = step;
            }
    }
}
