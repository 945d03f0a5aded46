// The entry points of NeuralField. The FIELD_* macros give its shape.

import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
import tsnn.losses.batch_loss;
import tsnn.nn.field;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.rows;

typealias Encoding = FIELD_ENCODING;
typealias Model = Field<FIELD_INPUTS, FIELD_FEATURES, FIELD_OUTPUTS, Encoding, FIELD_LAYERS, FIELD_OUTPUT_ACTIVATION>;
typealias Inputs = Batch<FIELD_INPUTS>;
typealias Outputs = Batch<FIELD_OUTPUTS>;

/// One sample's gradient at the network's output is clipped to this, which half precision holds.
static const float kGradientLimit = 30000;

/// A scale and a shift for each column.
struct ColumnMaps
{
    StructuredBuffer<float2> maps;

    Batch<N> apply<let N : int>(Batch<N> values)
    {
        [unroll]
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                values.at[i][lane] = values.at[i][lane] * maps[i].x + maps[i].y;
        return values;
    }
}

/// A field's inputs: the rows of an array, or the column and row of each pixel of an image.
struct Points
{
    InputRows rows;
    /// The image's width in pixels, or zero if the inputs are the rows of an array.
    uint imageWidth;
    /// Takes the inputs to the range of 0 to 1 that the encoding covers.
    ColumnMaps toUnit;

    Inputs load(uint indices[kLanes], uint firstPixel)
    {
        if (imageWidth == 0)
            return toUnit.apply(rows.gather<FIELD_INPUTS>(indices));
        Inputs x;
        [unroll]
        for (int i = 0; i < FIELD_INPUTS; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let pixel = firstPixel + indices[lane];
                x.at[i][lane] = float(i == 0 ? pixel % imageWidth : pixel / imageWidth);
            }
        return toUnit.apply(x);
    }
}

struct TrainArguments
{
    FieldWeights weights;
    TrainingStep step;
    CellGradients cellGradients;
    TrainingRows table;
    Points points;
    InputRows targets;
    ColumnMaps targetsToUnit;
    /// Multiplies the gradient, to keep it clear of half precision's subnormals.
    float lossScale;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    for (var round = Round.of(beginThread(thread), args.step.batchSize); round.begin(); round.advance())
        trainOn(args, round.first);
}

[ForceInline]
void trainOn(TrainArguments args, uint first)
{
    let rows = args.table.draw(args.step, first);
    let x = args.points.load(rows, 0);
    let targets = args.targetsToUnit.apply(args.targets.gather<FIELD_OUTPUTS>(rows));
    Model model;
    Outputs dy;
    var losses = batchLoss<FIELD_LOSS, FIELD_OUTPUTS>(model.forward(args.weights, x), targets, dy);

    if (kLooksAhead)
        Encoding.expect(args.weights.grids, args.points.load(args.table.draw(args.step, first + kLanes), 0));

    let inBatch = args.step.mask(first);
    [unroll]
    for (int i = 0; i < FIELD_OUTPUTS; i++)
        for (int lane = 0; lane < kLanes; lane++)
            dy.at[i][lane] *= args.lossScale * inBatch[lane];
    let dFeatures = model.backward<true>(args.weights, args.step.gradients, dy, kGradientLimit);
    Encoding.learn(args.weights.grids, args.cellGradients, first, x, dFeatures);

    // An overflow anywhere in the backward pass reaches every feature's gradient.
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] = select(isFiniteBits(dFeatures.at[0][lane]), inBatch[lane] * losses[lane], quietNaN());
    args.step.addLosses(losses);
}

struct Query
{
    FieldWeights weights;
    RowRange range;
    Points points;
    /// Targets for `measure`, and the gradient at the outputs for `gradient`.
    InputRows given;
    ColumnMaps givenToUnit;
    OutputRows result;
    ColumnMaps resultFromUnit;
    /// The backward pass takes this as an argument, but these kernels never add to it.
    Accumulator gradients;

    Inputs loadPoints(uint first) { return points.load(range.rowsFrom(first), range.first); }
    Outputs loadGiven(uint first) { return givenToUnit.apply(given.gather<FIELD_OUTPUTS>(range.rowsFrom(first))); }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void predict(uint3 thread: SV_DispatchThreadID, uniform Query args)
{
    let first = beginThread(thread);
    Model.hold(args.weights);
    for (var round = Round.of(first, args.range.count); round.begin(); round.advance())
    {
        Model model;
        let y = model.forward(args.weights, args.loadPoints(round.first));
        args.result.store(args.range, round.first, args.resultFromUnit.apply(y));
    }
}

/// Writes the loss of each row.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void measure(uint3 thread: SV_DispatchThreadID, uniform Query args)
{
    let first = beginThread(thread);
    Model model;
    Outputs unused;
    Batch<1> losses;
    let y = model.forward(args.weights, args.loadPoints(first));
    losses.at[0] = batchLoss<FIELD_LOSS, FIELD_OUTPUTS>(y, args.loadGiven(first), unused);
    args.result.store(args.range, first, losses);
}

/// Writes the gradient at each row's inputs.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void gradient(uint3 thread: SV_DispatchThreadID, uniform Query args)
{
    let first = beginThread(thread);
    let x = args.loadPoints(first);
    Model model;
    model.forward(args.weights, x);
    let dFeatures = model.backward<false>(args.weights, args.gradients, args.loadGiven(first), 1e38);
    Inputs dx = {};
    Encoding.addInputGradient(args.weights.grids, x, dFeatures, dx);
    args.result.store(args.range, first, args.resultFromUnit.apply(dx));
}
