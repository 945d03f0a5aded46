// The batch of flows that train side by side, each on its own rows. They have the shape of
// flow_shape.slang, and follow one another in the layer table.

__exported import recipes.flow_shape;
__exported import tsnn.flows.objectives;

/// Member number `member`, given the first.
Model memberAt(Model first, uint member)
{
    var model = first;
    model.firstLayer = member * (first.endLayer + 1);
    model.endLayer += model.firstLayer;
    return model;
}

struct MemberBatch
{
    /// The samples of each member, and the distance from its first to the next member's. A group runs
    /// one network at a time, so the stride is a whole number of groups.
    uint size, stride;

    uint memberOf(uint sample) { return sample / stride; }

    /// Rows for a thread's samples. `folds` has, for each row, the member that must not train on it. Such
    /// a row is drawn once more, and if that fails too it adds nothing to the gradient.
    uint[kLanes] drawRows(TrainingRows table, InputRows folds, TrainingStep step, uint first)
    {
        var rows = table.draw(step, first);
        let others = table.draw(step, first + step.batchSize);
        for (int lane = 0; lane < kLanes; lane++)
            rows[lane] = select(folds.get(rows[lane], 0) == float(memberOf(first)), others[lane], rows[lane]);
        return rows;
    }

    /// The slopes of the likelihood's loss in each sample's log density.
    float[kLanes] factors(InputRows folds, uint rows[kLanes], uint first)
    {
        float slopes[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let counts = (first % stride + lane < size) & (folds.get(rows[lane], 0) != float(memberOf(first)));
            slopes[lane] = select(counts, -kLikelihoodScale, 0.0);
        }
        return slopes;
    }

    /// Minus the log densities, each times the share of it that was `counted`.
    float[kLanes] losses(float logDensities[kLanes], float counted[kLanes], uint first)
    {
        for (int lane = 0; lane < kLanes; lane++)
            counted[lane] *= select(first % stride + lane < size, -logDensities[lane], 0.0) * stride / size;
        return counted;
    }
}
