// Multilayer perceptrons. Activations stay in the back end's layout from the first layer to the last.

__exported import tsnn.backend;

/// One or more layers. An instance remembers what `forward` computed, for `backward` to use.
interface ILayers<let In : int, let Out : int>
{
    /// How many values the layers take in `Weights`.
    static uint size();

    [mutating]
    Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x);

    /// Returns the gradient at the input of `forward`. If `Learn`, it also adds to the weights' gradient.
    [constref]
    Tile<In> backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, __constref Tile<Out> dy);
}

/// `W A(x) + b`. The activation comes first, so that the input is all there is to record.
/// A network's first layer has `Identity`.
struct Layer<let In : int, let Out : int, A : IActivation, let Bias : bool> : ILayers<In, Out>
{
    typealias Product = Dense<In, Out, Bias>;

    Tile<In> input;

    static uint size() { return DenseLayout<In, Out, Bias>.kSize; }

    [mutating]
    Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        input = x;
        Tile<In> activated;
        activated.setActivated<A>(input);
        return Product.forward(weights, offset, activated);
    }

    [constref]
    Tile<In> backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, __constref Tile<Out> dy)
    {
        Tile<In> dx;  // At first it holds the activations: SPIR-V never lets two variables share memory.
        if (Learn)
        {
            dx.setActivated<A>(input);
            Product.addWeightGradient(gradients, offset, dx, dy);
        }
        dx = Tile<In>.zero();
        Product.addInputGradient(weights, offset, dy, dx);
        dx.backThroughActivation<A>(input);
        return dx;
    }
}

/// Runs the layer `First` and then the layers `Rest`. Their weights are stored in that order.
struct Chain<let In : int, let Mid : int, let Out : int, First : ILayers<In, Mid>, Rest : ILayers<Mid, Out>>
    : ILayers<In, Out>
{
    First first;
    Rest rest;

    static uint size() { return First.size() + Rest.size(); }

    [mutating]
    Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        return rest.forward(weights, offset + First.size(), first.forward(weights, offset, x));
    }

    [constref]
    Tile<In> backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, __constref Tile<Out> dy)
    {
        let dMid = rest.backward<Learn>(weights, gradients, offset + First.size(), dy);
        return first.backward<Learn>(weights, gradients, offset, dMid);
    }
}

/// Stands in for layers where there are none.
struct NoLayers<let N : int> : ILayers<N, N>
{
    /// Layers may be copied to memory for the backward pass, and an empty struct cannot be.
    uint unused;

    static uint size() { return 0; }

    [mutating]
    Tile<N> forward(Weights weights, uint offset, __constref Tile<N> x) { return x; }

    [constref]
    Tile<N> backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, __constref Tile<N> dy)
    {
        return dy;
    }
}

/// A network as a differentiable function. Under `bwd_diff` it also adds to its weights' gradients.
struct Network<let In : int, let Out : int, Layers : ILayers<In, Out>>
{
    Weights weights;
    Accumulator gradients;
    uint offset;

    [NoDiffThis]
    [BackwardDerivative(evaluateBackward)]
    Batch<Out> evaluate(Batch<In> x)
    {
        Layers layers;
        return layers.forward(weights, offset, Tile<In>.fromBatch(x)).toBatch();
    }

    [NoDiffThis]
    void evaluateBackward(inout DifferentialPair<Batch<In>> x, Batch<Out> dy)
    {
        Layers layers;
        layers.forward(weights, offset, Tile<In>.fromBatch(x.p));
        x = diffPair(x.p, layers.backward<true>(weights, gradients, offset, Tile<Out>.fromBatch(dy)).toBatch());
    }
}

/// An activation on a batch, in float32: for a network's output, or between two networks.
[BackwardDerivative(activateBackward)]
Batch<N> activate<A : IActivation, let N : int>(Batch<N> x)
{
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
            x.at[i][lane] = A.apply(x.at[i][lane]);
    return x;
}

void activateBackward<A : IActivation, let N : int>(inout DifferentialPair<Batch<N>> x, Batch<N> dy)
{
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
            dy.at[i][lane] = activationGradient<A>(x.p.at[i][lane], dy.at[i][lane]);
    x = diffPair(x.p, dy);
}
