// Activations, losses, encodings and optimisers made of a function of one sample.

__exported import tsnn.custom.row_function;
import tsnn.encodings.encoding;
import tsnn.encodings.scalar;
import tsnn.losses.losses;
import tsnn.optimizers.rules;

/// One of the results of `F`, as a function of its first argument. Any other argument is `other`.
[BackwardDerivative(resultOfBackward)]
float resultOf<let In : int, let Out : int, F : IDifferentiableRowFunction<In, Out>>(
    float x, no_diff float other, int index)
{
    return F.run(argumentRow<In>(x, other))[index];
}

void resultOfBackward<let In : int, let Out : int, F : IDifferentiableRowFunction<In, Out>>(
    inout DifferentialPair<float> x, float other, int index, float dResult)
{
    float dResults[Out] = {};
    dResults[index] = dResult;
    x = diffPair(x.p, F.runBackward(argumentRow<In>(x.p, other), dResults)[0]);
}

float[In] argumentRow<let In : int>(float first, float other)
{
    float row[In];
    row[In - 1] = other;
    row[0] = first;
    return row;
}

struct CustomActivation<F : IUnaryFunction<1, 1>> : IActivation
{
    [Differentiable]
    static float apply(float x) { return resultOf<1, 1, F>(x, 0.0, 0); }

    override static float curvature(float x) { return F.runForwardTwice({ x }, { 1.0 })[0]; }
}

/// A user's loss, whose function `F` takes one prediction and its target.
struct CustomLoss<F : IDifferentiableRowFunction<2, 1>> : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return resultOf<2, 1, F>(prediction, target, 0);
    }
}

/// A user's loss, whose function `F` takes N predictions and then their targets. `In` is 2 N.
struct CustomRowLoss<let N : int, let In : int, F : IDifferentiableRowFunction<In, 1>> : IRowLoss<N>
{
    static float ofRow(float predictions[N], float targets[N], out float slopes[N])
    {
        float given[In];
        predictions.writeTo(given, 0);
        targets.writeTo(given, N);
        let loss = F.run(given)[0];
        slopes = Array<float, N>.readFrom(F.runBackward(given, { 1.0 }), 0);
        return loss;
    }
}

struct CustomScalarEncoding<let Features : int, F : IDifferentiableRowFunction<1, Features>> : IScalarEncoding
{
    [Differentiable]
    static float feature(float x, int index) { return resultOf<1, Features, F>(x, 0.0, index); }
}

/// `F` turns `Width` columns into `Each` features, for each of `Groups` groups of columns.
struct CustomEncoding<let Column : int, let Groups : int, let Width : int, let Feature : int, let Each : int,
                      F : IUnaryFunction<Width, Each>> : IEncoding
{
    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features)
    {
        [unroll]
        for (int group = 0; group < Groups; group++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let results = F.run(rowOf<Width>(x, Column + group * Width, lane));
                [unroll]
                for (int i = 0; i < Each; i++)
                    features.at[Feature + group * Each + i][lane] = results[i];
            }
    }

    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx)
    {
        [unroll]
        for (int group = 0; group < Groups; group++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let slopes = F.runBackward(rowOf<Width>(x, Column + group * Width, lane),
                                           rowOf<Each>(dFeatures, Feature + group * Each, lane));
                [unroll]
                for (int i = 0; i < Width; i++)
                    dx.at[Column + group * Width + i][lane] += slopes[i];
            }
    }

    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent)
    {
        [unroll]
        for (int group = 0; group < Groups; group++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let first = Column + group * Width;
                let results = F.runForward(rowOf<Width>(x, first, lane), rowOf<Width>(direction, first, lane));
                [unroll]
                for (int i = 0; i < Each; i++)
                    tangent.at[Feature + group * Each + i][lane] = results[i];
            }
    }

    /// The second derivatives along the sum and the difference of two directions differ by four times the mixed one.
    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx)
    {
        for (int column = 0; column < Groups * Width; column++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let first = Column + column / Width * Width;
                var way = rowOf<Width>(tangent.direction, first, lane);
                float size = 1e-30;
                for (int i = 0; i < Width; i++)
                    size = max(size, abs(way[i]));
                for (int i = 0; i < Width; i++)
                    way[i] /= size;
                for (int side = 0; side < 2; side++)
                {
                    way[column % Width] += side == 0 ? 1 : -2;
                    let curvatures = F.runForwardTwice(rowOf<Width>(x, first, lane), way);
                    for (int i = 0; i < Each; i++)
                        dx.at[Column + column][lane] +=
                            (0.25 - 0.5 * side) * size * curvatures[i] * tangent.dFeatures.at[Feature + column / Width * Each + i][lane];
                }
            }
    }
}

/// `F` takes the gradient, the two moments, the number of updates and the learning rate. It returns
/// what to subtract from the weight, and the new moments.
struct CustomRule<F : IRowFunction<5, 3>> : IUpdateRule
{
    static float descent(RuleSettings settings, float gradient, float updates, inout Moments moments)
    {
        let results = F.run({ gradient, moments.first, moments.second, updates, settings.learningRate });
        moments = { results[1], results[2] };
        return results[0];
    }
}

/// Returns `Count` of one sample's values, beginning at index `first`.
float[Count] rowOf<let Count : int, let N : int>(__constref Batch<N> batch, int first, int lane)
{
    float row[Count];
    [unroll]
    for (int i = 0; i < Count; i++)
        row[i] = batch.at[first + i][lane];
    return row;
}
