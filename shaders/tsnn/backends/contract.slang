// What a back end provides: `Tile<N> : ITile<N>`, `Dense<In, Out, Bias> : IDense<...>`, and the
// functions `addOverGroup` and `storeHalfCopy`.
// Every thread of a group must make the same calls in the same order.

__exported import tsnn.backends.storage;
__exported import tsnn.batch;
__exported import tsnn.nn.activations;

/// N values a sample, in the layout and precision that the back end's matrix products use.
interface ITile<let N : int>
{
    static This zero();
    static This fromBatch(Batch<N> batch);
    Batch<N> toBatch();

    [constref]
    This activated<A : IActivation>();

    /// Becomes `input.activated<A>()`. A back end that does this in place spares a copy of the tile.
    [mutating]
    [ForceInline]
    void setActivated<A : IActivation>(__constref This input) { this = input.activated<A>(); }

    /// Turns the gradient at `input.activated<A>()` into the gradient at `input`.
    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input);

    /// Adds the product of `first`, `second` and the second derivative of `A` at `input`.
    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second);
}

/// The product `W x + b`, with W and b stored from `offset` as `DenseLayout` describes.
interface IDense<Input, Output>
{
    static Output forward(Weights weights, uint offset, __constref Input x);

    /// Adds the gradient at `x` to `dx`.
    static void addInputGradient(Weights weights, uint offset, __constref Output dy, inout Input dx);

    /// Adds the gradients of W and b, summed over the samples, to `gradients`.
    static void addWeightGradient(Accumulator gradients, uint offset, __constref Input x, __constref Output dy);
}
