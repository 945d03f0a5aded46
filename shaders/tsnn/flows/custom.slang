// A bijection of whole rows, and a prior, made of the user's functions.

import tsnn.custom.row_function;
import tsnn.flows.bijection;
import tsnn.flows.conditioner_input;
import tsnn.flows.prior;
import tsnn.numerics;

struct CustomPrior<LogDensity : IDifferentiableRowFunction<1, 1>, Quantile : IRowFunction<1, 1>> : IPrior
{
    static float logDensity(Site site, float z) { return LogDensity.run({ z })[0]; }
    static float slope(Site site, float z) { return LogDensity.runBackward({ z }, { 1.0 })[0]; }
    static float quantile(Site site, float u) { return Quantile.run({ u })[0]; }
}

/// Both functions take the D coordinates and then P parameters: `Given` numbers in all. `Forward`
/// gives the image and then the log determinant: `Results` numbers. The parameters are a linear
/// function of the slots, and the D heads are the columns in order.
struct CustomBijection<let D : int, let P : int, let Given : int, let Results : int, let Inputs : int,
                       Input : IConditionerInput<Inputs>, Forward : IDifferentiableRowFunction<Given, Results>,
                       Backward : IDifferentiableRowFunction<Given, D>> : IBijection
{
    /// A function without parameters still has a layer of one output, which gets no gradient.
    static const int kOutputs = P > 0 ? P : 1;
    typealias Product = Dense<Inputs, kOutputs, true>;

    [ForceInline]
    static float[Given] givenOf<let Size : int>(__constref FlowState<Size> state, __constref Batch<kOutputs> parameters, int lane)
    {
        float given[Given];
        [unroll]
        for (int i = 0; i < Given; i++)
            given[i] = i < D ? state.point.at[min(i, D - 1)][lane] : parameters.at[max(i - D, 0)][lane];
        return given;
    }

    /// Sets the first D rows of one lane.
    [ForceInline]
    static void put<let Size : int, let N : int>(inout FlowState<Size> state, int lane, float values[N])
    {
        [unroll]
        for (int i = 0; i < D; i++)
            state.point.at[i][lane] = values[i];
    }

    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        var parameters = Product.forward(site.weights, site.headOffset, Tile<Inputs>.fromBatch(Input.gather<Size>(site, state))).toBatch();
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (Inverse)
                put<Size, D>(state, lane, Backward.run(givenOf<Size>(state, parameters, lane)));
            let results = Forward.run(givenOf<Size>(state, parameters, lane));
            if (!Inverse)
                put<Size, Results>(state, lane, results);
            state.logDet[lane] += results[D];
        }
    }

    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape)
    {
        for (int i = 0; i < D; i++)
            tape.write(site.firstOnTape + i, state.point.at[i]);
        apply<Size, false>(site, state);
    }

    /// `state` is on the data's side.
    static void differentiate<let Size : int, let Learn : bool, let OfInverse : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        var inputs = Tile<Inputs>.fromBatch(Input.gather<Size>(site, state));
        var parameters = Product.forward(site.weights, site.headOffset, inputs).toBatch();
        Batch<kOutputs> dParameters;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let given = givenOf<Size>(state, parameters, lane);
            float dResults[Results];
            [unroll]
            for (int i = 0; i < D; i++)
                dResults[i] = OfInverse ? 0 : gradient.point.at[i][lane];
            dResults[D] = gradient.logDet[lane];
            var dGiven = Forward.runBackward(given, dResults);
            if (OfInverse)
            {
                float dPoint[D];
                [unroll]
                for (int i = 0; i < D; i++)
                    dPoint[i] = gradient.point.at[i][lane] + dGiven[i];
                put<Size, Results>(state, lane, Forward.run(given));
                let dLatent = Backward.runBackward(givenOf<Size>(state, parameters, lane), dPoint);
                [unroll]
                for (int i = 0; i < Given; i++)
                    dGiven[i] = dLatent[i] + (i < D ? 0 : dGiven[i]);
            }
            dParameters.at[0][lane] = 0;
            [unroll]
            for (int i = 0; i < P; i++)
            {
                // Clipping may hide a NaN, which must reach the loss for the step to be skipped.
                dGiven[0] = select(isFiniteBits(dGiven[D + i]), dGiven[0], quietNaN());
                dParameters.at[i][lane] = clipped(dGiven[D + i], kGradientLimit);
            }
            put<Size, Given>(gradient, lane, dGiven);
        }
        var dOutputs = Tile<kOutputs>.fromBatch(dParameters);
        if (Learn)
            Product.addWeightGradient(gradients, site.headOffset, inputs, dOutputs);
        var dInputs = Tile<Inputs>.zero();
        Product.addInputGradient(site.weights, site.headOffset, dOutputs, dInputs);
        var dSlots = dInputs.toBatch();
        Input.backward<Size>(site, dSlots, state, gradient);
    }

    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients)
    {
        for (int i = 0; i < D; i++)
            state.point.at[i] = tape.read(site.firstOnTape + i);
        differentiate<Size, Learn, false>(site, state, gradient, gradients);
    }

    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        differentiate<Size, true, true>(site, state, gradient, gradients);
    }
}
