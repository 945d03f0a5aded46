// Training a field on a loss of its gradient with respect to its inputs.
//
// Let J be the Jacobian of the outputs, and G the loss's gradient at J. The weights need the
// gradient of the sum of G times J, with G held constant. That sum is a sum of terms u . (J v), one
// for each output or one for each input, whichever are fewer. J v is a tangent: how the outputs
// change as the inputs move along v. So each term takes one pass that carries a tangent forward,
// and one that goes backward through the activations and their tangents together.

__exported import tsnn.nn.field;

/// Layers that can also carry tangents. An instance remembers a pass of tangents in the same way as a pass of
/// activations.
interface ITangentLayers<let In : int, let Out : int>
{
    /// `point` is the record of the forward pass.
    [mutating]
    Tile<Out> forwardTangent(Weights weights, uint offset, __constref This point, __constref Tile<In> tangent);

    /// Called on the record of the forward pass. From the gradients at the output and at its tangent,
    /// it finds those at the input and at its tangent, and adds to that of the weights.
    [constref]
    void backwardBoth(Weights weights, Accumulator gradients, uint offset, __constref This tangents,
                      __constref Tile<Out> dy, __constref Tile<Out> dyTangent, out Tile<In> dx, out Tile<In> dxTangent);
}

extension<let In : int, let Out : int, A : IActivation, let Bias : bool> Layer<In, Out, A, Bias> : ITangentLayers<In, Out>
{
    [mutating]
    Tile<Out> forwardTangent(Weights weights, uint offset, __constref This point, __constref Tile<In> tangent)
    {
        input = tangent;
        // A tangent goes through an activation as a gradient goes back: it is multiplied by the slope.
        var activated = tangent;
        activated.backThroughActivation<A>(point.input);
        return Dense<In, Out, false>.forward(weights, offset, activated);
    }

    [constref]
    void backwardBoth(Weights weights, Accumulator gradients, uint offset, __constref This tangents,
                      __constref Tile<Out> dy, __constref Tile<Out> dyTangent, out Tile<In> dx, out Tile<In> dxTangent)
    {
        // `dx` serves as scratch space at first. Another tile would take local memory, which Vulkan limits.
        dx = input.activated<A>();
        Dense<In, Out, Bias>.addWeightGradient(gradients, offset, dx, dy);
        dx = tangents.input;
        dx.backThroughActivation<A>(input);
        Dense<In, Out, false>.addWeightGradient(gradients, offset, dx, dyTangent);
        dx = dxTangent = Tile<In>.zero();
        Dense<In, Out, Bias>.addInputGradient(weights, offset, dy, dx);
        dx.backThroughActivation<A>(input);
        Dense<In, Out, false>.addInputGradient(weights, offset, dyTangent, dxTangent);
        if (A.shortcut() != ActivationShortcut.Identity && A.shortcut() != ActivationShortcut.ReLU)
            dx.addCurvature<A>(input, tangents.input, dxTangent);
        dxTangent.backThroughActivation<A>(input);
    }
}

extension<let In : int, let Mid : int, let Out : int, First, Rest> Chain<In, Mid, Out, First, Rest> : ITangentLayers<In, Out>
    where First : ILayers<In, Mid>
    where First : ITangentLayers<In, Mid>
    where Rest : ILayers<Mid, Out>
    where Rest : ITangentLayers<Mid, Out>
{
    [mutating]
    Tile<Out> forwardTangent(Weights weights, uint offset, __constref This point, __constref Tile<In> tangent)
    {
        let middle = first.forwardTangent(weights, offset, point.first, tangent);
        return rest.forwardTangent(weights, offset + First.size(), point.rest, middle);
    }

    [constref]
    void backwardBoth(Weights weights, Accumulator gradients, uint offset, __constref This tangents,
                      __constref Tile<Out> dy, __constref Tile<Out> dyTangent, out Tile<In> dx, out Tile<In> dxTangent)
    {
        Tile<Mid> dMid, dMidTangent;
        rest.backwardBoth(weights, gradients, offset + First.size(), tangents.rest, dy, dyTangent, dMid, dMidTangent);
        first.backwardBoth(weights, gradients, offset, tangents.first, dMid, dMidTangent, dx, dxTangent);
    }
}

extension<let N : int> NoLayers<N> : ITangentLayers<N, N>
{
    [mutating]
    Tile<N> forwardTangent(Weights weights, uint offset, __constref This point, __constref Tile<N> tangent) { return tangent; }

    [constref]
    void backwardBoth(Weights weights, Accumulator gradients, uint offset, __constref This tangents,
                      __constref Tile<N> dy, __constref Tile<N> dyTangent, out Tile<N> dx, out Tile<N> dxTangent)
    {
        dx = dy;
        dxTangent = dyTangent;
    }
}

/// A `Field` that also gives its Jacobian, and learns from a loss of it. `Terms` is the lesser of
/// `In` and `Out`.
struct FieldWithJacobian<let In : int, let Features : int, let Out : int, let Terms : int, E : IEncoding, Layers, A : IActivation>
    where Layers : ILayers<Features, Out>
    where Layers : ITangentLayers<Features, Out>
{
    Field<In, Features, Out, E, Layers, A> field;

    /// The Jacobian has a row for each output. Nothing is added to `gradients`.
    [mutating]
    Batch<Out> forward(FieldWeights weights, Accumulator gradients, __constref Batch<In> x, out Batch<In> jacobian[Out])
    {
        let y = field.forward(weights, x);
        jacobian = {};
        for (int term = 0; term < Terms; term++)
        {
            if (Out <= In)
            {
                let dFeatures = field.backward<false>(weights, gradients, unitBatch<Out>(term), 1e38);
                E.addInputGradient(weights.grids, x, dFeatures, jacobian[term]);
                continue;
            }
            Batch<Features> features = {};
            E.encodeTangent(weights.grids, x, unitBatch<In>(term), features);
            Layers tangents;
            let column = tangents.forwardTangent(weights.network, 0, field.layers, Tile<Features>.fromBatch(features)).toBatch();
            [unroll]
            for (int i = 0; i < Out; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    jacobian[i].at[term][lane] = activationGradient<A>(field.beforeActivation.at[i][lane], column.at[i][lane]);
        }
        return y;
    }

    /// Adds to the gradients of the weights and of the cells, each of which it touches once a sample.
    /// What enters the network is clipped to `limit`. The result is finite for a sample unless
    /// something overflowed.
    [constref]
    float[kLanes] learn(FieldWeights weights, Accumulator gradients, CellGradients cells, uint firstSample,
                        __constref Batch<In> x, __constref Batch<Out> dy, __constref Batch<In> dJacobian[Out], float limit)
    {
        Batch<Features> dFeatures = {};
        TangentGradient<In, Features> terms[Terms];
        float checks[kLanes] = {};
        for (int term = 0; term < Terms; term++)
        {
            Batch<Out> u;
            Batch<In> v;
            factorsOf(dJacobian, term, u, v);
            Batch<Features> features = {};
            E.encodeTangent(weights.grids, x, v, features);
            // A tangent grows on its way through the layers, so it needs room below the limit.
            let shrink = shrinkage(features, limit / 8);
            terms[term].direction = scaled(v, shrink);
            Layers tangents;
            let tangent = tangents.forwardTangent(weights.network, 0, field.layers, Tile<Features>.fromBatch(scaled(features, shrink))).toBatch();

            Batch<Out> dLast;
            [unroll]
            for (int i = 0; i < Out; i++)
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let last = field.beforeActivation.at[i][lane];
                    let direct = activationGradient<A>(last, dy.at[i][lane] * float(term == 0));
                    dLast.at[i][lane] = clamp(direct + curvatureOf<A>(last) * tangent.at[i][lane] * u.at[i][lane], -limit, limit);
                    u.at[i][lane] = activationGradient<A>(last, u.at[i][lane]);
                }
            Tile<Features> dFirst, dFirstTangent;
            field.layers.backwardBoth(weights.network, gradients, 0, tangents, Tile<Out>.fromBatch(dLast),
                                      Tile<Out>.fromBatch(u), dFirst, dFirstTangent);
            terms[term].dFeatures = dFirstTangent.toBatch();
            let share = dFirst.toBatch();
            [unroll]
            for (int i = 0; i < Features; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    dFeatures.at[i][lane] += share.at[i][lane];
            // An overflow anywhere in a pass reaches every value at its end.
            for (int lane = 0; lane < kLanes; lane++)
                checks[lane] += share.at[0][lane] + terms[term].dFeatures.at[0][lane] + tangent.at[0][lane];
        }
        E.learnWithTangents(weights.grids, cells, firstSample, x, dFeatures, terms);
        return checks;
    }

    /// Finds the vectors u and v of one term (see the top of this file). They are scaled so that the largest
    /// entry of u is 1, which suits a backward pass in half precision.
    static void factorsOf(__constref Batch<In> dJacobian[Out], int term, out Batch<Out> u, out Batch<In> v)
    {
        if (Out <= In)
        {
            u = unitBatch<Out>(term);
            v = dJacobian[term];
            return;
        }
        [unroll]
        for (int i = 0; i < Out; i++)
            u.at[i] = dJacobian[i].at[term];
        var sizes = largest(u, 1e-30);
        v = scaled(unitBatch<In>(term), sizes);
        for (int lane = 0; lane < kLanes; lane++)
            sizes[lane] = 1 / sizes[lane];
        u = scaled(u, sizes);
    }
}

/// 1 at `index` and 0 elsewhere, for every sample.
Batch<N> unitBatch<let N : int>(int index)
{
    Batch<N> batch;
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
            batch.at[i][lane] = float(i == index);
    return batch;
}

Batch<N> scaled<let N : int>(Batch<N> batch, float factors[kLanes])
{
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
            batch.at[i][lane] *= factors[lane];
    return batch;
}

/// The size of each sample's largest value, or `least` if that is more.
float[kLanes] largest<let N : int>(__constref Batch<N> batch, float least)
{
    float sizes[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        sizes[lane] = least;
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
            sizes[lane] = max(sizes[lane], abs(batch.at[i][lane]));
    return sizes;
}

/// The factors, up to 1, that bring each sample's values within `limit`.
float[kLanes] shrinkage<let N : int>(__constref Batch<N> batch, float limit)
{
    var factors = largest(batch, limit);
    for (int lane = 0; lane < kLanes; lane++)
        factors[lane] = limit / factors[lane];
    return factors;
}
