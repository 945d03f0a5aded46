// The optimiser's step for cells. A cell without a gradient keeps its value and its moments, and
// counts its own updates. Cells have no weight decay.

import tsnn.backend;
import tsnn.optimizers.optimizer;

struct SparseState
{
    CellGradients gradients;
    StructuredBuffer<CellTable> tables;
    uint tableCount;
    uint itemsPerTable;
}

/// A cell for each lane, with the optimiser's state for it. The first index picks one of its values.
struct CellBatch
{
    float values[2][kLanes];
    float sums[2][kLanes];
    float firstMoments[2][kLanes];
    float secondMoments[2][kLanes];
    float updates[kLanes];
    /// The step of the cell's last update. It is the present one in a lane that has nothing to do.
    uint lastSteps[kLanes];
}

/// Cells follow the dense weights in `dense`'s buffers. The average of a cell is as of its last
/// update, and catches up at the next.
struct CellStep<Rule : IUpdateRule> : ICellVisitor
{
    DenseState dense;
    CellGradients gradients;
    StepSettings settings;
    uint step;
    bool skip;

    /// The prefetches are spread among the work, so that the two overlap.
    void visit(uint cells[kLanes], float2 sums[kLanes], uint coming[kLanes])
    {
        CellBatch batch = {};
        for (int lane = 0; lane < kLanes; lane++)
        {
            prefetch(gradients.states, coming[lane] * kCellBytes);
            claim(cells[lane], sums[lane], lane, batch);
        }
        if (kLanes == 1 && batch.lastSteps[0] == step)
            return;
        let before = batch.values;
        for (int lane = 0; lane < kLanes; lane++)
        {
            [ForceUnroll]
            for (int i = 0; i < 2; i++)
            {
                Moments moments = { batch.firstMoments[i][lane], batch.secondMoments[i][lane] };
                batch.values[i][lane] = settings.update<Rule>(
                    before[i][lane], before[i][lane], batch.sums[i][lane], batch.updates[lane], moments);
                batch.firstMoments[i][lane] = moments.first;
                batch.secondMoments[i][lane] = moments.second;
            }
        }
        for (int lane = 0; lane < kLanes; lane++)
        {
            prefetch(dense.values, 4 * (dense.count + 2 * coming[lane]));
            if (batch.lastSteps[lane] != step)
                store(cells[lane], lane, batch);
        }
        if (settings.averaging.isOn)
            average(cells, before, batch);
    }

    void claim(uint cell, float2 sums, int lane, inout CellBatch batch)
    {
        let address = cell * kCellBytes;
        batch.lastSteps[lane] = step;
        if (skip)
            gradients.states.Store<float2>(address, float2(0));
        if (skip || ((asuint(sums.x) | asuint(sums.y)) << 1) == 0)
            return;
        let head = asfloat(gradients.states.Load4Aligned(address));
        let tail = asfloat(gradients.states.Load4Aligned(address + 16));
        [unroll]
        for (int i = 0; i < 2; i++)
        {
            batch.values[i][lane] = dense.values[dense.count + 2 * cell + i];
            batch.sums[i][lane] = sums[i];
            batch.firstMoments[i][lane] = head[2 + i];
            batch.secondMoments[i][lane] = tail[i];
        }
        batch.updates[lane] = tail.z + 1;
        batch.lastSteps[lane] = gradients.claim(cell, step);
    }

    void store(uint cell, int lane, __constref CellBatch batch)
    {
        let head = float4(0, 0, batch.firstMoments[0][lane], batch.firstMoments[1][lane]);
        let tail = float3(batch.secondMoments[0][lane], batch.secondMoments[1][lane], batch.updates[lane]);
        gradients.states.Store4Aligned(cell * kCellBytes, asuint(head));
        gradients.states.Store4Aligned(cell * kCellBytes + 16, uint4(asuint(tail), step));
        let index = dense.count + 2 * cell;
        dense.values[index] = batch.values[0][lane];
        dense.values[index + 1] = batch.values[1][lane];
        storeHalfPair(dense.halves, index / 2, float2(batch.values[0][lane], batch.values[1][lane]));
    }

    void average(uint cells[kLanes], float before[2][kLanes], __constref CellBatch batch)
    {
        float keptSinceLast[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            keptSinceLast[lane] = settings.averaging.kept(batch.lastSteps[lane], step - 1);
        let kept = settings.averaging.kept(step - 1, step);
        for (int lane = 0; lane < kLanes; lane++)
            for (int i = 0; i < 2 && batch.lastSteps[lane] != step; i++)
            {
                let index = dense.count + 2 * cells[lane] + i;
                let current = lerp(before[i][lane], dense.average[index], keptSinceLast[lane]);
                dense.average[index] = lerp(batch.values[i][lane], current, kept);
            }
    }
}
