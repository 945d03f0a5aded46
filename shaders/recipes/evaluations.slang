// A table of a target's evaluations: the point, the context, and then the three columns named here.

__exported import tsnn.rows;

/// The log of a weight of zero.
static const float kLogZero = -1e30;

/// The last columns of a row. Each value is the column's distance from the end.
enum Field : uint
{
    /// The sign of the target.
    Sign = 1,
    /// The log of the target's absolute value over the proposal's density.
    LogWeight = 2,
    /// The log density of the proposal that drew the point, less its constant.
    LogDensity = 3,
}

float fieldOf(InputRows evaluations, uint row, Field field)
{
    return evaluations.get(row, evaluations.columns - uint(field));
}
