// The columns of a table, and how a network sees their cells.
//
// A cell has a symbol: a category, a number that repeats, "another number" or "missing". A number
// also has a score, which is its place on a scale where the column is standard normal.

__exported import tsnn.rows;
__exported import tsnn.tables.workspace;

/// The symbol of a cell that the network is not shown.
static const float kUnknown = -1;
/// The network sees no score beyond this.
static const float kScoreLimit = 5;
/// With this factor, the logistic function is within 0.01 of the normal distribution function.
static const float kLogisticAsNormal = 1.702;
/// A column with this many tents has tents of height 1. One with few rows has fewer and lower ones, so that
/// the network learns the trend in its score sooner than the detail.
static const float kTentsOfUnitHeight = 32;

/// One cell for each of a thread's samples.
struct Cells
{
    Lanes symbol;
    Lanes score;
    /// The range of scores that round to this number, or 0 if it is not rounded.
    Lanes width;

    static This load(InputRows table, uint rows[kLanes], uint column)
    {
        This cells;
        for (int lane = 0; lane < kLanes; lane++)
        {
            cells.symbol[lane] = table.get(rows[lane], 3 * column);
            cells.score[lane] = table.get(rows[lane], 3 * column + 1);
            cells.width[lane] = table.get(rows[lane], 3 * column + 2);
        }
        return cells;
    }
}

/// Its inputs are an indicator for each symbol, the score, and the tents. Its outputs are a logit for
/// each symbol, and then the parameters of its spline.
struct Column
{
    int firstInput;
    int firstOutput;
    int symbols;
    /// The symbol of the numbers that have none of their own, or `symbols` if there is no such symbol.
    int other;
    /// The symbol of a missing cell, likewise.
    int missing;
    /// How many tent-shaped functions of the score it has as inputs. With none it has no spline either.
    int tents;
    /// Its place in the order in which queries draw and score the cells.
    int turn;

    static This load(StructuredBuffer<int> words, uint index)
    {
        let at = 7 * index;
        return { words[at], words[at + 1], words[at + 2], words[at + 3], words[at + 4], words[at + 5], words[at + 6] };
    }

    property bool hasSpline { get { return tents > 0; } }
    property int inputEnd { get { return firstInput + symbols + 1 + tents; } }

    /// Writes the inputs for these cells. Those of an unknown cell are all zero.
    void show(Slots inputs, Lanes symbol, Lanes score)
    {
        Lanes values, place;
        for (int i = 0; i < symbols; i++)
        {
            for (int lane = 0; lane < kLanes; lane++)
                values[lane] = float(symbol[lane] == float(i));
            inputs.write(firstInput + i, values);
        }
        for (int lane = 0; lane < kLanes; lane++)
            values[lane] = select(symbol[lane] == kUnknown, 0.0, clamp(score[lane], -kScoreLimit, kScoreLimit));
        inputs.write(firstInput + symbols, values);
        if (!hasSpline)
            return;
        // The tents' peaks are evenly spaced among the column's quantiles. No tent covers -1.
        // A call of `logistic` here would make the compiler drop its term from SiLU's derivative.
        for (int lane = 0; lane < kLanes; lane++)
            place[lane] = select(symbol[lane] == float(other), float(tents - 1) / (1 + exp(-kLogisticAsNormal * values[lane])), -1.0);
        for (int i = 0; i < tents; i++)
        {
            for (int lane = 0; lane < kLanes; lane++)
                values[lane] = float(tents) / kTentsOfUnitHeight * max(1 - abs(place[lane] - float(i)), 0);
            inputs.write(firstInput + symbols + 1 + i, values);
        }
    }
}
