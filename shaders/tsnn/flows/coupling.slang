// A stack of coupling layers (Dinh et al., "Density estimation using Real NVP", 2017).
//
// The number of layers and of dimensions are run-time values, so the code grows with neither.

import tsnn.flows.conditioner_input;
import tsnn.flows.mixing;
import tsnn.encodings.scalar;
__exported import tsnn.flows.state;
__exported import tsnn.nn.network;

/// Coordinates stay within this, so that their squares are finite.
static const float kCoordinateLimit = 1e15;
/// In training, one sample's gradient at a transform's parameter is clipped to this, so that the
/// products after it stay within half precision.
static const float kGradientLimit = 1000;

interface IFlow<let Size : int>
{
    uint depth();

    /// Through all the layers, from the data's side.
    void toLatent(inout FlowState<Size> state);

    /// From the latent side, through the last `count` layers.
    void fromLatent(inout FlowState<Size> state, uint count);

    /// `toLatent` for the samples from `firstSample`, keeping what `backward` needs.
    void record(inout FlowState<Size> state, FlowTape tape, uint firstSample);

    /// Takes `state` and `gradient` from the latent side back to the data's side. If `Learn`, it
    /// adds to the weights' gradients.
    void backward<let Learn : bool>(inout FlowState<Size> state, inout FlowState<Size> gradient,
                                    FlowTape tape, uint firstSample, Accumulator gradients);
}

/// A layer feeds the coordinates that it keeps, and the context, to `Trunk`. After the activation
/// `A`, a linear head for each other coordinate gives the P parameters of its transform. Every
/// second layer, from the first, mixes the coordinates before that.
struct CouplingFlow<let Size : int, let Slots : int, let Features : int, let Inputs : int,
                    let Width : int, let P : int, Encoding : IScalarEncoding, Mixing : IMixing,
                    Trunk : ILayers<Inputs, Width>, A : IActivation, Spline : ISpline<P>>
    : IFlow<Size>
{
    typealias State = FlowState<Size>;
    typealias Input = ConditionerInput<Slots, Features, Inputs, Encoding>;
    typealias Head = Heads<Width, P>;
    typealias T = Transform<P, Spline>;

    Weights weights;
    /// For each layer, the wires of `LayerWiring`.
    StructuredBuffer<uint> wires;
    uint dims;
    uint slots;
    uint layers;

    uint depth() { return layers; }

    property uint heads { get { return dims - dims / 2; } }

    LayerWiring wiringOf(uint layer) { return { wires, layer * (dims + slots), dims / 2, heads, slots }; }

    /// The layer's trunk follows the weights of all the mixings up to its own.
    uint trunkOffset(uint layer)
    {
        let couplingSize = Trunk.size() + heads * DenseLayout<Width, P, true>.kSize;
        return (layer / 2 + 1) * Mixing.size() + layer * couplingSize;
    }

    static bool mixes(uint layer) { return layer % 2 == 0; }
    uint mixingOffset(uint layer) { return trunkOffset(layer) - Mixing.size(); }

    uint headOffset(uint layer, uint head)
    {
        return trunkOffset(layer) + Trunk.size() + head * DenseLayout<Width, P, true>.kSize;
    }

    void expectLayer(uint layer)
    {
        let offset = mixes(layer) ? mixingOffset(layer) : trunkOffset(layer);
        expectWeights(weights, offset, headOffset(layer, heads) - offset);
    }

    /// The trunk's output before its activation.
    Tile<Width> runTrunk(inout Trunk trunk, uint layer, __constref State state)
    {
        let inputs = Tile<Inputs>.fromBatch(Input.gather(wiringOf(layer), state));
        return trunk.forward(weights, trunkOffset(layer), inputs);
    }

    /// Tiles are `var`, here and below, because Slang copies a `let` to pass it by reference.
    void couple<let Inverse : bool, let Stash : bool>(uint layer, inout State state)
    {
        Trunk trunk;
        var hidden = runTrunk(trunk, layer, state);
        var features = hidden.activated<A>();
        if (Stash)
        {
            stash(layer, trunk);
            stash(2 * layer, hidden);
            stash(2 * layer + 1, features);
        }
        let wiring = wiringOf(layer);
        for (uint head = 0; head < heads; head += kTeam)
        {
            let count = busyMembers(heads - head);
            let wire = wiring.headWire(head + min(teamMember(), count - 1));
            var parameters = Head.forward(weights, headOffset(layer, head), count, features);
            if (!Inverse && head == 0 && layer + 1 < layers)
                expectLayer(layer + 1);
            if (Stash)
                stash(layer * heads + head, parameters);
            float values[kLanes] = state.point.at[wire.index];
            for (int lane = 0; lane < kLanes; lane++)
            {
                Mapped mapped;
                if (Inverse)
                    mapped = T.inverse(values[lane], parameters.getSample(lane), wire.domain);
                else
                    mapped = T.forward(values[lane], parameters.getSample(lane), wire.domain);
                values[lane] = clamp(mapped.value, -kCoordinateLimit, kCoordinateLimit);
                state.logDet[lane] += teamSum(select(teamMember() < count, mapped.logSlope, 0.0));
            }
            share(wiring, head, values, state);
        }
    }

    /// Sets the coordinates of the heads from `first`, each to the values of its member of the team.
    [ForceInline]
    static void share(LayerWiring wiring, uint first, float values[kLanes], inout State state)
    {
        let last = busyMembers(wiring.heads - first) - 1;
        [unroll]
        for (uint member = 0; member < kTeam; member++)
        {
            let index = wiring.headWire(first + min(member, last)).index;
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[index][lane] = fromMember(values[lane], min(member, last));
        }
    }

    void toLatent(inout State state)
    {
        expectLayer(0);
        for (uint layer = 0; layer < layers; layer++)
        {
            if (mixes(layer))
                Mixing.forward(weights, mixingOffset(layer), wiringOf(layer), state);
            couple<false, false>(layer, state);
        }
    }

    void fromLatent(inout State state, uint count)
    {
        for (uint layer = layers; layer-- > layers - count;)
        {
            couple<true, false>(layer, state);
            if (mixes(layer))
                Mixing.inverse(weights, mixingOffset(layer), wiringOf(layer), state);
        }
    }

    void record(inout State state, FlowTape tape, uint firstSample)
    {
        for (uint layer = 0; layer < layers; layer++)
        {
            if (mixes(layer))
                Mixing.forward(weights, mixingOffset(layer), wiringOf(layer), state);
            for (uint head = teamMember(); head < heads; head += kTeam)
            {
                let slot = tape.slot(layer * heads + head, firstSample);
                let wire = wiringOf(layer).headWire(head);
                for (int lane = 0; lane < kLanes; lane++)
                    tape.values[slot + lane] = state.point.at[wire.index][lane];
            }
            couple<false, kHasStash>(layer, state);
        }
    }

    /// Without a stash, each conditioner is computed again.
    void backward<let Learn : bool>(inout State state, inout State gradient, FlowTape tape,
                                    uint firstSample, Accumulator gradients)
    {
        for (uint layer = layers; layer-- > 0;)
        {
            let wiring = wiringOf(layer);
            Trunk trunk;
            Tile<Width> hidden, features;
            if (kHasStash)
            {
                unstash(layer, trunk);
                unstash(2 * layer, hidden);
                unstash(2 * layer + 1, features);
            }
            else
            {
                hidden = runTrunk(trunk, layer, state);
                features = hidden.activated<A>();
            }
            var dHidden = Tile<Width>.zero();
            for (uint head = 0; head < heads; head += kTeam)
            {
                let offset = headOffset(layer, head);
                let count = busyMembers(heads - head);
                let own = head + min(teamMember(), count - 1);
                let wire = wiring.headWire(own);
                let slot = tape.slot(layer * heads + own, firstSample);
                float inputs[kLanes];
                for (int lane = 0; lane < kLanes; lane++)
                    inputs[lane] = tape.values[slot + lane];
                Batch<P> parameters;
                if (kHasStash)
                    unstash(layer * heads + head, parameters);
                else
                    parameters = Head.forward(weights, offset, count, features);
                float slopes[kLanes] = gradient.point.at[wire.index];
                let limit = teamMember() < count ? kGradientLimit : 0;
                var dParameters = backThroughTransform<Learn>(parameters, wire.domain, inputs, slopes, gradient.logDet, limit);
                share(wiring, head, inputs, state);
                share(wiring, head, slopes, gradient);
                Head.backward<Learn>(weights, gradients, offset, count, features, dParameters, dHidden);
            }
            dHidden.backThroughActivation<A>(hidden);
            let dInputs = trunk.backward<Learn>(weights, gradients, trunkOffset(layer), dHidden).toBatch();
            Input.backward(wiring, dInputs, state, gradient);
            if (mixes(layer))
                Mixing.backward<Size, Learn>(weights, gradients, mixingOffset(layer), wiring, state, gradient);
        }
    }

    /// Takes `slopes` from a transform's output to its input, and returns the gradient at its parameters.
    static Batch<P> backThroughTransform<let Clip : bool>(
        __constref Batch<P> parameters, Domain domain, float inputs[kLanes], inout float slopes[kLanes],
        float logDetSlopes[kLanes], float limit)
    {
        Batch<P> dParameters;
        for (int lane = 0; lane < kLanes; lane++)
        {
            var x = diffPair(inputs[lane]);
            var p = diffPair(parameters.getSample(lane));
            bwd_diff(T.forward)(x, p, domain, { slopes[lane], logDetSlopes[lane] });
            slopes[lane] = x.d;
            [ForceUnroll]
            for (int i = 0; i < P; i++)
                dParameters.at[i][lane] = Clip || kTeam > 1 ? clipped(p.d[i], limit) : p.d[i];
        }
        return dParameters;
    }
}
