// Cooperative vectors, on Vulkan and Direct3D 12: products of halves on the matrix units, which each thread
// asks for on its own. Exported models use it.
//
// `Weights.halves` has each padded matrix in the driver's own layout, which the host converts it to. Since that may
// be larger, a layer's matrix and its biases lie at twice their usual offsets.

import tsnn.backends.contract;
__exported import tsnn.backends.inference_only;

static const CoopVecComponentType kHalf = CoopVecComponentType.Float16;
static const CoopVecMatrixLayout kOptimal = CoopVecMatrixLayout.InferencingOptimal;

struct Tile<let N : int> : ITile<N>
{
    static const int kPadded = (N + kBlock - 1) / kBlock * kBlock;

    CoopVec<half, kPadded> values;

    static This zero() { return { CoopVec<half, kPadded>(0.0h) }; }

    static This fromBatch(Batch<N> batch)
    {
        var tile = zero();
        [ForceUnroll]
        for (int i = 0; i < N; i++)
            tile.values[i] = half(batch.at[i][0]);
        return tile;
    }

    Batch<N> toBatch()
    {
        Batch<N> batch;
        [ForceUnroll]
        for (int i = 0; i < N; i++)
            batch.at[i][0] = values[i];
        return batch;
    }

    /// An operation on the whole vector lets it stay in the layout of the matrix units.
    [constref]
    This activated<A : IActivation>()
    {
        if (A.shortcut() == ActivationShortcut.Identity)
            return this;
        if (A.shortcut() == ActivationShortcut.ReLU)
            return { max(values, zero().values) };
        if (A.shortcut() == ActivationShortcut.SiLU)
        {
            let halved = values * 0.5h;
            return { fma(halved, tanh(halved), halved) };
        }
        var tile = this;
        for (int i = 0; i < N; i++)
            tile.values[i] = half(A.apply(values[i]));
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        for (int i = 0; i < N && A.shortcut() != ActivationShortcut.Identity; i++)
            values[i] = half(activationGradient<A>(input.values[i], values[i]));
    }

    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second) { refuseTraining(); }
}

struct Dense<let In : int, let Out : int, let Bias : bool> : IDense<Tile<In>, Tile<Out>>
{
    typealias Layout = DenseLayout<In, Out, Bias>;
    static const int kIn = Tile<In>.kPadded, kOut = Tile<Out>.kPadded;

    static Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        if (!Bias)
            return { coopVecMatMul<half, kOut, kIn>(x.values, kHalf, weights.halves, 4 * offset, kHalf, kOptimal, false, 0) };
        return { coopVecMatMulAdd<half, kOut, kIn>(x.values, kHalf, weights.halves, 4 * offset, kHalf, weights.halves,
                                                   4 * (offset + Layout.kMatrixSize), kHalf, kOptimal, false, 0) };
    }

    static void addInputGradient(Weights weights, uint offset, __constref Tile<Out> dy, inout Tile<In> dx)
    {
        dx.values = dx.values + coopVecMatMul<half, kIn, kOut>(dy.values, kHalf, weights.halves, 4 * offset, kHalf, kOptimal, true, 0);
    }

    static void addWeightGradient(Accumulator gradients, uint offset, __constref Tile<In> x, __constref Tile<Out> dy) { refuseTraining(); }
}
