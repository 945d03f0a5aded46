// Where an ImportanceSampler's training points come from: its ring of evaluations, in blocks.

import recipes.evaluations;
import tsnn.flows.objectives;
import tsnn.random;
import tsnn.sampling.proposal;

/// The number of rows in a block. They share a context and a normalisation.
static const uint kBlockRows = 32;

/// What turns a block's log weights into weights with a mean near 1.
struct Normaliser
{
    /// Below 1, it tempers weights that are too uneven to learn from. Zero marks plain samples of the target.
    float power;
    float logScale;
    /// A factor on the block's loss. It is 0 if the target was zero at every point that the block is
    /// normalised by, since its weights are then undefined, and otherwise 1.
    float worth;

    static This of(InputRows normalisers, uint block)
    {
        return { normalisers.get(block, 0), normalisers.get(block, 1), normalisers.get(block, 2) };
    }

    float weight(float logWeight)
    {
        return select(logWeight > kLogZero, exp(min(power * logWeight - logScale, 40)), 0.0);
    }
}

/// The points are the evaluations, and the targets are each block's `Normaliser`. The table draws
/// blocks in proportion to the sum of 1 + weight over their rows.
struct BlockPoints : IPointSource
{
    static Examples load<let Size : int, Model : IDistribution<Size>>(
        Model model, Tables tables, TrainingStep step, uint first, inout FlowState<Size> state)
    {
        let blocks = tables.table.draw(step, first);
        Examples examples;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let normaliser = Normaliser.of(tables.targets, blocks[lane]);
            let row = drawRow(tables.points, blocks[lane], normaliser, toUnitInterval(step.words(first + lane, 1).w));
            examples.rows[lane] = row;
            examples.weights[lane] = normaliser.weight(fieldOf(tables.points, row, Field.LogWeight));
            examples.logDensities[lane] = fieldOf(tables.points, row, Field.LogDensity);
            examples.shares[lane] = normaliser.worth;
            examples.plain[lane] = float(normaliser.power == 0);
        }
#if ON_SPHERE
        readDirections(state, tables.points, examples.rows);
        for (uint i = 0; i < model.contextCount(); i++)
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[2 + i][lane] = tables.points.get(examples.rows[lane], 3 + i);
#else
        readRows(state, 0, model.dimCount() + model.contextCount(), tables.points, examples.rows);
#endif
        return examples;
    }

    /// Picks one row of the block, with a chance in proportion to 1 + weight.
    static uint drawRow(InputRows evaluations, uint block, Normaliser normaliser, float u)
    {
        float sizes[kBlockRows];
        for (int i = 0; i < kBlockRows; i++)
            sizes[i] = fieldOf(evaluations, block * kBlockRows + i, Field.LogWeight);
        for (int i = 0; i < kBlockRows; i++)
            sizes[i] = 1 + normaliser.weight(sizes[i]);
        for (int i = 1; i < kBlockRows; i++)
            sizes[i] += sizes[i - 1];
        uint row = block * kBlockRows;
        for (int i = 0; i < kBlockRows - 1; i++)
            row += uint(sizes[i] < u * sizes[kBlockRows - 1]);
        return row;
    }
}

#include "recipes/flow_training.slang"
