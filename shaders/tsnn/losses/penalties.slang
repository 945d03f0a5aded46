// Terms of a field's loss that may read its gradient with respect to its inputs.
//
// A term reads a row: the outputs, their gradient with the inputs of one output together, the
// inputs, and the targets. The row is in the field's own scaled units.

import tsnn.batch;
import tsnn.custom.row_function;

struct PenaltyConstants
{
    /// A scale and a shift for each value of the row, which give it the data's units.
    StructuredBuffer<float2> toData;
    /// What each term of the loss is multiplied by.
    StructuredBuffer<float> weights;
}

interface IPenalty
{
    /// Adds the term to `losses` and its gradient to `dRow`. The index says which of the weights is its own.
    static void add<let N : int>(PenaltyConstants constants, int index, __constref Batch<N> row,
                                 inout float losses[kLanes], inout Batch<N> dRow);
}

struct Penalties<First : IPenalty, Rest : IPenalty> : IPenalty
{
    static void add<let N : int>(PenaltyConstants constants, int index, __constref Batch<N> row,
                                 inout float losses[kLanes], inout Batch<N> dRow)
    {
        First.add(constants, index, row, losses, dRow);
        Rest.add(constants, index + 1, row, losses, dRow);
    }
}

/// The mean over the outputs of (|gradient| - 1)^2, in the data's units (Gropp et al., "Implicit
/// Geometric Regularization for Learning Shapes", 2020).
struct Eikonal<let In : int, let Out : int> : IPenalty
{
    static void add<let N : int>(PenaltyConstants constants, int index, __constref Batch<N> row,
                                 inout float losses[kLanes], inout Batch<N> dRow)
    {
        let weight = constants.weights[index] / Out;
        [unroll]
        for (int first = Out; first < Out + Out * In; first += In)
        {
            float squares[kLanes] = {};
            [unroll]
            for (int i = first; i < first + In; i++)
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let slope = row.at[i][lane] * constants.toData[i].x;
                    squares[lane] += slope * slope;
                }
            float pulls[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let size = sqrt(max(squares[lane], 1e-30));
                losses[lane] += weight * (size - 1) * (size - 1);
                pulls[lane] = 2 * weight * (size - 1) / size;
            }
            [unroll]
            for (int i = first; i < first + In; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    dRow.at[i][lane] += pulls[lane] * (row.at[i][lane] * constants.toData[i].x) * constants.toData[i].x;
        }
    }
}

/// The mean over the outputs of |gradient|^2, in the scaled units.
struct Smoothness<let In : int, let Out : int> : IPenalty
{
    static void add<let N : int>(PenaltyConstants constants, int index, __constref Batch<N> row,
                                 inout float losses[kLanes], inout Batch<N> dRow)
    {
        let weight = constants.weights[index] / Out;
        [unroll]
        for (int i = Out; i < Out + Out * In; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                losses[lane] += weight * row.at[i][lane] * row.at[i][lane];
                dRow.at[i][lane] += 2 * weight * row.at[i][lane];
            }
    }
}

/// A user's term. Its function `F` takes the first `Given` values of the row, in the data's units.
struct CustomPenalty<let Given : int, F : IDifferentiableRowFunction<Given, 1>> : IPenalty
{
    static void add<let N : int>(PenaltyConstants constants, int index, __constref Batch<N> row,
                                 inout float losses[kLanes], inout Batch<N> dRow)
    {
        let weight = constants.weights[index];
        for (int lane = 0; lane < kLanes; lane++)
        {
            float given[Given];
            [unroll]
            for (int i = 0; i < Given; i++)
                given[i] = row.at[i][lane] * constants.toData[i].x + constants.toData[i].y;
            losses[lane] += weight * F.run(given)[0];
            let slopes = F.runBackward(given, { weight });
            [unroll]
            for (int i = 0; i < Given; i++)
                dRow.at[i][lane] += slopes[i] * constants.toData[i].x;
        }
    }
}
