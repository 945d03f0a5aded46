// A table of a target's evaluations: the point, the context, and then the three columns named here.

__exported import tsnn.rows;

/// The log of a weight of zero.
static const float kLogZero = -1e30;

/// Counted from the end of a row.
enum Field : uint
{
    /// Of the target.
    Sign = 1,
    /// Of the target's size over the proposal's density.
    LogWeight = 2,
    /// Of the proposal that drew the point, less its constant.
    LogDensity = 3,
}

float fieldOf(InputRows evaluations, uint row, Field field)
{
    return evaluations.get(row, evaluations.columns - uint(field));
}
