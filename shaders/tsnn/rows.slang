// Row-major arrays as the inputs and outputs of a launch, which may cover only part of each.

__exported import tsnn.batch;

struct InputRows
{
    StructuredBuffer<float> values;
    /// The row of the launch's first sample.
    uint first;
    uint columns;

    float get(uint row, uint column) { return values[(first + row) * columns + column]; }

    /// A row of N columns for each lane.
    Batch<N> gather<let N : int>(uint rows[kLanes])
    {
        Batch<N> batch;
        for (int lane = 0; lane < kLanes; lane++)
        {
            [unroll]
            for (int i = 0; i < N; i++)
                batch.at[i][lane] = get(rows[lane], i);
        }
        return batch;
    }
}

struct OutputRows
{
    RWStructuredBuffer<float> values;
    uint first;
    /// Zero if the caller does not want this output.
    uint columns;

    void set(uint row, uint column, float value)
    {
        if (column < columns)
            values[(first + row) * columns + column] = value;
    }

    void store<let N : int>(RowRange range, uint firstRow, Batch<N> batch)
    {
        for (int lane = 0; lane < kLanes && firstRow + lane < range.count; lane++)
        {
            [unroll]
            for (int i = 0; i < N; i++)
                set(firstRow + lane, i, batch.at[i][lane]);
        }
    }
}

/// The rows that a launch covers.
struct RowRange
{
    /// The number of its first row among all the rows of the query.
    uint first;
    uint count;

    /// The rows of a thread's lanes. Those past the end repeat the last.
    uint[kLanes] rowsFrom(uint firstRow)
    {
        uint rows[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            rows[lane] = min(firstRow + lane, count - 1);
        return rows;
    }
}
