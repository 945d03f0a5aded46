// A coupling layer (Dinh et al., "Density estimation using Real NVP", 2017).
//
// The coordinates that it changes (its heads) and the values that it reads (its slots) are chosen at
// run time, so the code does not grow with the columns. With other choices, it is also one step of an
// autoregressive layer, or a map of every column.

import tsnn.flows.bijection;
import tsnn.flows.column_map;
import tsnn.flows.conditioner_input;
__exported import tsnn.nn.network;

/// `Input` feeds the slots to `Trunk`. After the activation `A`, a linear layer for each head gives
/// the P parameters of that coordinate's map.
struct Coupling<let Inputs : int, let Width : int, let P : int, Input : IConditionerInput<Inputs>,
                Trunk : ILayers<Inputs, Width>, A : IActivation, Map : IColumnMap<P>> : IBijection
{
    typealias Head = Heads<Width, P>;

    static uint headOffset(Site site, uint head) { return site.headOffset + head * DenseLayout<Width, P, true>.kSize; }

    /// The trunk's output before its activation.
    static Tile<Width> runTrunk<let Size : int>(inout Trunk trunk, Site site, __constref FlowState<Size> state)
    {
        return trunk.forward(site.weights, site.trunkOffset, Tile<Inputs>.fromBatch(Input.gather<Size>(site, state)));
    }

    /// Tiles are `var`, here and below, because Slang copies a `let` to pass it by reference.
    static void couple<let Size : int, let Inverse : bool, let Stash : bool>(Site site, inout FlowState<Size> state)
    {
        Trunk trunk;
        var hidden = runTrunk<Size>(trunk, site, state);
        var features = hidden.activated<A>();
        if (Stash)
        {
            stash(site.layer, trunk);
            stash(2 * site.layer, hidden);
            stash(2 * site.layer + 1, features);
        }
        for (uint head = 0; head < site.heads; head += kTeam)
        {
            let count = busyMembers(site.heads - head);
            let wire = site.headWire(head + min(teamMember(), count - 1));
            var parameters = Head.forward(site.weights, headOffset(site, head), count, features);
            if (!Inverse && head == 0)
                expectWeights(site.weights, site.nextOffset, site.nextCount);
            if (Stash)
                stash(site.firstOnTape + head, parameters);
            float values[kLanes] = state.point.at[wire.index];
            let logSlopes = Map.apply<Inverse>(wire, parameters, values);
            for (int lane = 0; lane < kLanes; lane++)
                state.logDet[lane] += teamSum(select(teamMember() < count, logSlopes[lane], 0.0));
            share<Size>(site, head, values, state);
        }
    }

    /// Each member of a team of threads has mapped one head, counted from `first`. This gives every
    /// member's state the results of all of them.
    [ForceInline]
    static void share<let Size : int>(Site site, uint first, float values[kLanes], inout FlowState<Size> state)
    {
        let last = busyMembers(site.heads - first) - 1;
        [unroll]
        for (uint member = 0; member < kTeam; member++)
        {
            let index = site.headWire(first + min(member, last)).index;
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[index][lane] = fromMember(values[lane], min(member, last));
        }
    }

    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        couple<Size, Inverse, false>(site, state);
    }

    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape)
    {
        for (uint head = teamMember(); head < site.heads; head += kTeam)
            tape.write(site.firstOnTape + head, state.point.at[site.headWire(head).index]);
        couple<Size, false, kHasStash>(site, state);
    }

    /// If the forward pass kept no activations, this runs the network again to get them.
    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients)
    {
        Trunk trunk;
        Tile<Width> hidden, features;
        if (kHasStash)
        {
            unstash(site.layer, trunk);
            unstash(2 * site.layer, hidden);
            unstash(2 * site.layer + 1, features);
        }
        else
        {
            hidden = runTrunk<Size>(trunk, site, state);
            features = hidden.activated<A>();
        }
        var dHidden = Tile<Width>.zero();
        for (uint head = 0; head < site.heads; head += kTeam)
        {
            let count = busyMembers(site.heads - head);
            let own = head + min(teamMember(), count - 1);
            let wire = site.headWire(own);
            float values[kLanes] = tape.read(site.firstOnTape + own);
            Batch<P> parameters;
            if (kHasStash)
                unstash(site.firstOnTape + head, parameters);
            else
                parameters = Head.forward(site.weights, headOffset(site, head), count, features);
            backThroughHeads<Size, Learn, false>(site, head, wire, features, parameters, values, state, gradient, dHidden, gradients);
        }
        backThroughTrunk<Size, Learn>(site, trunk, hidden, dHidden, state, gradient, gradients);
    }

    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        Trunk trunk;
        var hidden = runTrunk<Size>(trunk, site, state);
        var features = hidden.activated<A>();
        var dHidden = Tile<Width>.zero();
        for (uint head = 0; head < site.heads; head += kTeam)
        {
            let count = busyMembers(site.heads - head);
            let wire = site.headWire(head + min(teamMember(), count - 1));
            float values[kLanes] = state.point.at[wire.index];
            var parameters = Head.forward(site.weights, headOffset(site, head), count, features);
            backThroughHeads<Size, true, true>(site, head, wire, features, parameters, values, state, gradient, dHidden, gradients);
        }
        backThroughTrunk<Size, true>(site, trunk, hidden, dHidden, state, gradient, gradients);
    }

    /// The backward pass through the maps and output layers of one team's heads, counted from `head`.
    [ForceInline]
    static void backThroughHeads<let Size : int, let Learn : bool, let OfInverse : bool>(
        Site site, uint head, Wire wire, __constref Tile<Width> features, __constref Batch<P> parameters,
        inout float values[kLanes], inout FlowState<Size> state, inout FlowState<Size> gradient,
        inout Tile<Width> dHidden, Accumulator gradients)
    {
        static const bool kClips = Learn || kTeam > 1;
        let count = busyMembers(site.heads - head);
        let limit = teamMember() < count ? kGradientLimit : 0;
        float slopes[kLanes] = gradient.point.at[wire.index];
        var dParameters = Map.backward<OfInverse, kClips>(wire, parameters, values, slopes, gradient.logDet, limit);
        share<Size>(site, head, values, state);
        share<Size>(site, head, slopes, gradient);
        Head.backward<Learn>(site.weights, gradients, headOffset(site, head), count, features, dParameters, dHidden);
    }

    [ForceInline]
    static void backThroughTrunk<let Size : int, let Learn : bool>(
        Site site, __constref Trunk trunk, __constref Tile<Width> hidden, inout Tile<Width> dHidden,
        __constref FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        dHidden.backThroughActivation<A>(hidden);
        var dInputs = trunk.backward<Learn>(site.weights, gradients, site.trunkOffset, dHidden).toBatch();
        Input.backward<Size>(site, dInputs, state, gradient);
    }
}
