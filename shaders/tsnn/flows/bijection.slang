// The interface of a flow's layers.

__exported import tsnn.flows.state;

/// Forward is from the data's side towards the latent side. In both directions, the log determinant
/// of the forward map is added to the state's. `gradient.logDet` is the slope of the loss in that.
interface IBijection
{
    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state);

    /// Runs the forward map, and keeps on the tape what `backward` needs.
    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape);

    /// The derivative of `record`: it takes the point and the gradient to the data's side. If
    /// `Learn`, it adds to the weights' gradients.
    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients);

    /// The derivative of the inverse: it takes the point and the gradient to the latent side, and
    /// adds to the weights' gradients.
    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients);
}

/// `First` for the layers of this `Kind`, and `Rest` for the others. A kernel thus holds each kind
/// once, however many layers there are. All threads take the same branch.
struct EitherBijection<let Kind : int, First : IBijection, Rest : IBijection> : IBijection
{
    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        if (site.kind == Kind)
            First.apply<Size, Inverse>(site, state);
        else
            Rest.apply<Size, Inverse>(site, state);
    }

    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape)
    {
        if (site.kind == Kind)
            First.record<Size>(site, state, tape);
        else
            Rest.record<Size>(site, state, tape);
    }

    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients)
    {
        if (site.kind == Kind)
            First.backward<Size, Learn>(site, state, gradient, tape, gradients);
        else
            Rest.backward<Size, Learn>(site, state, gradient, tape, gradients);
    }

    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        if (site.kind == Kind)
            First.backwardOfInverse<Size>(site, state, gradient, gradients);
        else
            Rest.backwardOfInverse<Size>(site, state, gradient, gradients);
    }
}
