// A field's passes for another library's autograd, which keeps the weights and their gradients. The FIELD_*
// macros give the shape, and TSNN_PLAIN_CELLS must be defined.

import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
import tsnn.nn.tangents;
import tsnn.rows;

typealias Encoding = FIELD_ENCODING;
typealias Layers = FIELD_LAYERS;
typealias Last = FIELD_OUTPUT_ACTIVATION;
typealias Model = Field<FIELD_INPUTS, FIELD_FEATURES, FIELD_OUTPUTS, Encoding, Layers, Last>;
typealias Inputs = Batch<FIELD_INPUTS>;
typealias Outputs = Batch<FIELD_OUTPUTS>;

/// Inputs and outputs are those of the network: the caller converts the data's units.
struct Pass
{
    FieldWeights weights;
    RowRange range;
    InputRows x, dy;
    /// For `backwardTwice`: the gradient at the `dx` that `backward` gave.
    InputRows direction;
    OutputRows y, dx;
    Accumulator gradients;
    CellGradients cellGradients;
    /// For `backward`: what `dy` is divided by, to suit half precision. `gradients` stay divided by it.
    StructuredBuffer<float> unit;

    /// `dy` over `divisor`, with zeros in the rows past the end.
    Outputs loadSlopes(uint first, float divisor)
    {
        var slopes = dy.gather<FIELD_OUTPUTS>(range.rowsFrom(first));
        [unroll]
        for (int i = 0; i < FIELD_OUTPUTS; i++)
            for (int lane = 0; lane < kLanes; lane++)
                slopes.at[i][lane] = select(first + lane < range.count, slopes.at[i][lane] / divisor, 0.0);
        return slopes;
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void forward(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    Model model;
    args.y.store(args.range, first, model.forward(args.weights, args.x.gather<FIELD_INPUTS>(args.range.rowsFrom(first))));
}

/// Adds to the gradients of the weights and the cells, and writes that of the inputs if it is wanted.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void backward(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    let x = args.x.gather<FIELD_INPUTS>(args.range.rowsFrom(first));
    Model model;
    model.forward(args.weights, x);
    float units[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        units[lane] = args.unit[0];
    let dFeatures = scaled(model.backward<true>(args.weights, args.gradients, args.loadSlopes(first, units[0]), 3e38), units);
    Encoding.learn(args.weights.grids, args.cellGradients, first, x, dFeatures);
    if (args.dx.columns == 0)
        return;
    Inputs dx = {};
    Encoding.addInputGradient(args.weights.grids, x, dFeatures, dx);
    args.dx.store(args.range, first, dx);
}

#if defined(FIELD_TWICE)
/// The gradient of `dy . (J direction)`, where J is the field's Jacobian. That at `dy` is written to `y`.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void backwardTwice(uint3 thread: SV_DispatchThreadID, uniform Pass args)
{
    let first = beginThread(thread);
    let grids = args.weights.grids;
    let x = args.x.gather<FIELD_INPUTS>(args.range.rowsFrom(first));
    Model model;
    model.forward(args.weights, x);

    TangentGradient<FIELD_INPUTS, FIELD_FEATURES> term[1];
    term[0].direction = args.direction.gather<FIELD_INPUTS>(args.range.rowsFrom(first));
    Batch<FIELD_FEATURES> features = {};
    Encoding.encodeTangent(grids, x, term[0].direction, features);
    Layers tangents;
    var tangent = tangents.forwardTangent(args.weights.network, 0, model.layers, Tile<FIELD_FEATURES>.fromBatch(features)).toBatch();

    var slopes = args.loadSlopes(first, 1);
    Outputs dLast;
    [unroll]
    for (int i = 0; i < FIELD_OUTPUTS; i++)
        for (int lane = 0; lane < kLanes; lane++)
        {
            let last = model.beforeActivation.at[i][lane];
            dLast.at[i][lane] = curvatureOf<Last>(last) * tangent.at[i][lane] * slopes.at[i][lane];
            slopes.at[i][lane] = activationGradient<Last>(last, slopes.at[i][lane]);
            tangent.at[i][lane] = activationGradient<Last>(last, tangent.at[i][lane]);
        }
    args.y.store(args.range, first, tangent);

    Tile<FIELD_FEATURES> dFirst, dFirstTangent;
    model.layers.backwardBoth(args.weights.network, args.gradients, 0, tangents, Tile<FIELD_OUTPUTS>.fromBatch(dLast),
                              Tile<FIELD_OUTPUTS>.fromBatch(slopes), dFirst, dFirstTangent);
    features = dFirst.toBatch();
    term[0].dFeatures = dFirstTangent.toBatch();
    Encoding.learnWithTangents(grids, args.cellGradients, first, x, features, term);
    Inputs dx = {};
    Encoding.addInputGradient(grids, x, features, dx);
    Encoding.addCurvature(grids, x, term[0], dx);
    args.dx.store(args.range, first, dx);
}
#endif
