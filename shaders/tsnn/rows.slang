// Row-major arrays as the inputs and outputs of a launch, which may cover only part of each.

struct InputRows
{
    StructuredBuffer<float> values;
    /// The row of the launch's first sample.
    uint first;
    uint columns;

    float get(uint row, uint column) { return values[(first + row) * columns + column]; }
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
}

/// The rows that a launch covers.
struct RowRange
{
    /// The number of its first row among all the rows of the query.
    uint first;
    uint count;

    /// Threads past the end repeat the last row.
    uint clamped(uint row) { return min(row, count - 1); }
}
