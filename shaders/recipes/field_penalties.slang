// The entry points for a field whose loss has penalties. Beside the macros of field.slang:
//
//   FIELD_PENALTIES    An `IPenalty`.
//   FIELD_TARGETS      The number of targets in a row, which may be 0.
//   FIELD_SUPERVISED   Whether the loss also has FIELD_LOSS, of the outputs against the targets.

import recipes.field;
import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
import tsnn.losses.batch_loss;
import tsnn.losses.penalties;
import tsnn.nn.tangents;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.random;
import tsnn.rows;

typealias PenalizedModel =
    FieldWithJacobian<FIELD_INPUTS, FIELD_FEATURES, FIELD_OUTPUTS, (FIELD_INPUTS < FIELD_OUTPUTS ? FIELD_INPUTS : FIELD_OUTPUTS),
                      Encoding, FIELD_LAYERS, FIELD_OUTPUT_ACTIVATION>;
typealias Penalty = FIELD_PENALTIES;

static const int kInputsAt = FIELD_OUTPUTS * (1 + FIELD_INPUTS);
static const int kTargetsAt = kInputsAt + FIELD_INPUTS;
typealias Row = Batch<kTargetsAt + FIELD_TARGETS>;

/// Runs the model and returns each sample's loss. `dRow` gets the gradient of that loss at the row of values
/// which losses/penalties.slang describes.
[ForceInline]
float[kLanes] lossesAt(inout PenalizedModel model, FieldWeights weights, Accumulator gradients, PenaltyConstants penalties,
                       __constref Inputs x, InputRows targets, ColumnMaps targetsToUnit, uint rows[kLanes], out Row dRow)
{
    Inputs jacobian[FIELD_OUTPUTS];
    let y = model.forward(weights, gradients, x, jacobian);
    Row row;
    row.place(0, y);
    [unroll]
    for (int i = 0; i < FIELD_OUTPUTS; i++)
        row.place(FIELD_OUTPUTS + i * FIELD_INPUTS, jacobian[i]);
    row.place(kInputsAt, x);
    dRow = {};
    float losses[kLanes] = {};
#if FIELD_TARGETS
    let given = targetsToUnit.apply(targets.gather<FIELD_TARGETS>(rows));
    row.place(kTargetsAt, given);
#endif
#if FIELD_SUPERVISED
    Outputs dy;
    losses = batchLoss<FIELD_LOSS, FIELD_OUTPUTS>(y, given, dy);
    dRow.place(0, dy);
#endif
    Penalty.add(penalties, 0, row, losses, dRow);
    return losses;
}

struct PenalizedArguments
{
    FieldWeights weights;
    TrainingStep step;
    CellGradients cellGradients;
    TrainingRows table;
    Points points;
    /// Whether the points are drawn uniformly from the field's bounds, and not from the table.
    uint drawsPoints;
    InputRows targets;
    ColumnMaps targetsToUnit;
    PenaltyConstants penalties;
    /// Multiplies the gradient. If it is zero, the launch only adds the gradients' sizes to `sizes`,
    /// so that the host can choose it.
    float lossScale;
    Accumulator sizes;

    Inputs drawPoints(uint first)
    {
        Inputs x;
        [unroll]
        for (int i = 0; i < FIELD_INPUTS; i++)
            for (int lane = 0; lane < kLanes; lane++)
                x.at[i][lane] = toUnitInterval(step.words(first + lane, 1 + i / 4)[i % 4]);
        return x;
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainPenalized(uint3 thread: SV_DispatchThreadID, uniform PenalizedArguments args)
{
    let first = beginThread(thread);
    uint rows[kLanes] = {};
    Inputs x;
    if (args.drawsPoints != 0)
        x = args.drawPoints(first);
    else
    {
        rows = args.table.draw(args.step, first);
        x = args.points.load(rows, 0);
    }
    PenalizedModel model;
    Row dRow;
    var losses = lossesAt(model, args.weights, args.step.gradients, args.penalties, x, args.targets, args.targetsToUnit, rows, dRow);

    let inBatch = args.step.mask(first);
    if (args.lossScale == 0)
    {
        let sizes = largest(dRow.part<kInputsAt>(0), 0);
        float sum = 0;
        for (int lane = 0; lane < kLanes; lane++)
            sum += inBatch[lane] * sizes[lane];
        addOverGroup(args.sizes, 0, sum);
        return;
    }
    float factors[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        factors[lane] = args.lossScale * inBatch[lane];
    dRow = scaled(dRow, factors);
    Inputs dJacobian[FIELD_OUTPUTS];
    [unroll]
    for (int i = 0; i < FIELD_OUTPUTS; i++)
        dJacobian[i] = dRow.part<FIELD_INPUTS>(FIELD_OUTPUTS + i * FIELD_INPUTS);
    let checks = model.learn(args.weights, args.step.gradients, args.cellGradients, first, x, dRow.part<FIELD_OUTPUTS>(0),
                             dJacobian, kGradientLimit);

    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] = select(isFiniteBits(checks[lane]), inBatch[lane] * losses[lane], quietNaN());
    args.step.addLosses(losses);
}

struct PenalizedQuery
{
    FieldWeights weights;
    RowRange range;
    Points points;
    /// The targets.
    InputRows given;
    ColumnMaps givenToUnit;
    PenaltyConstants penalties;
    OutputRows result;
    /// The backward pass takes this as an argument, but this kernel never adds to it.
    Accumulator gradients;
}

/// Writes the loss of each row.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void measurePenalized(uint3 thread: SV_DispatchThreadID, uniform PenalizedQuery args)
{
    let first = beginThread(thread);
    let rows = args.range.rowsFrom(first);
    PenalizedModel model;
    Row unused;
    Batch<1> losses;
    losses.at[0] = lossesAt(model, args.weights, args.gradients, args.penalties, args.points.load(rows, args.range.first),
                            args.given, args.givenToUnit, rows, unused);
    args.result.store(args.range, first, losses);
}
