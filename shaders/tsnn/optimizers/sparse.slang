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

/// Cells follow the dense weights in `dense`'s buffers. The average of a cell is as of its last
/// update, and catches up at the next.
struct CellStep<Rule : IUpdateRule> : ICellVisitor
{
    DenseState dense;
    CellGradients gradients;
    StepSettings settings;
    uint step;
    bool skip;

    void expect(uint cell)
    {
        prefetch(gradients.states, cell * kCellBytes);
        prefetch(dense.values, 4 * (dense.count + 2 * cell));
    }

    void visit(uint cell)
    {
        let address = cell * kCellBytes;
        let head = gradients.states.Load4Aligned(address);
        if (((head.x | head.y) << 1) == 0)
            return;
        if (skip)
        {
            gradients.states.Store<float2>(address, float2(0));
            return;
        }
        let index = dense.count + 2 * cell;
        let before = float2(dense.values[index], dense.values[index + 1]);
        let tail = asfloat(gradients.states.Load4Aligned(address + 16));
        let lastStep = gradients.claim(cell, step);
        if (lastStep == step)
            return;

        let updates = tail.z + 1;
        Moments x = { asfloat(head.z), tail.x }, y = { asfloat(head.w), tail.y };
        let after = float2(settings.update<Rule>(before.x, before.x, asfloat(head.x), updates, x),
                           settings.update<Rule>(before.y, before.y, asfloat(head.y), updates, y));
        gradients.states.Store4Aligned(address, uint4(0, 0, asuint(x.first), asuint(y.first)));
        gradients.states.Store4Aligned(address + 16, uint4(asuint(float3(x.second, y.second, updates)), step));
        dense.values[index] = after.x;
        dense.values[index + 1] = after.y;
        storeHalfPair(dense.halves, index / 2, after);
        if (!settings.averaging.isOn)
            return;
        let stale = float2(dense.average[index], dense.average[index + 1]);
        let current = before + settings.averaging.kept(lastStep, step - 1) * (stale - before);
        let averaged = after + settings.averaging.kept(step - 1, step) * (current - after);
        dense.average[index] = averaged.x;
        dense.average[index + 1] = averaged.y;
    }
}
