// The inputs and outputs of a query to a flow.

__exported import recipes.flow_shape;

struct Query
{
    Model model;
    RowRange range;
    InputRows context;
    /// The rows that share one row of the context.
    uint contextRepeat;
    /// Raw points for `logProb` and `gradient`, and latent points or nothing for `draw`.
    InputRows source;
    OutputRows result;
    OutputRows logProbs;
    float logConstant;

    State load(uint first)
    {
        var rows = range.rowsFrom(first);
        var state = State.begin();
        readRows(state, 0, source.columns, source, rows);
        if (model.contextCount() > 0)
        {
            for (int lane = 0; lane < kLanes; lane++)
                rows[lane] = (rows[lane] + range.first % contextRepeat) / contextRepeat;
            readRows(state, model.dimCount(), model.contextCount(), context, rows);
        }
        return state;
    }

    void store(uint first, __constref State state)
    {
        for (int lane = 0; lane < kLanes && first + lane < range.count; lane++)
        {
            for (uint i = 0; i < result.columns; i++)
                result.set(first + lane, i, state.point.at[i][lane]);
            logProbs.set(first + lane, 0, state.logDet[lane] + logConstant);
        }
    }
}
