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
    typealias Head = Dense<Width, P, true>;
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
        for (uint head = 0; head < heads; head++)
        {
            let wire = wiringOf(layer).headWire(head);
            var parameters = Head.forward(weights, headOffset(layer, head), features).toBatch();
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
                state.logDet[lane] += mapped.logSlope;
            }
            state.point.at[wire.index] = values;
        }
    }

    void toLatent(inout State state)
    {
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
            for (uint head = 0; head < heads; head++)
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
            for (uint head = 0; head < heads; head++)
            {
                let offset = headOffset(layer, head);
                let wire = wiring.headWire(head);
                let slot = tape.slot(layer * heads + head, firstSample);
                for (int lane = 0; lane < kLanes; lane++)
                    state.point.at[wire.index][lane] = tape.values[slot + lane];
                Batch<P> parameters;
                if (kHasStash)
                    unstash(layer * heads + head, parameters);
                else
                    parameters = Head.forward(weights, offset, features).toBatch();
                var dy = Tile<P>.fromBatch(backThroughTransform<Learn>(parameters, wire, state, gradient));
                if (Learn)
                    Head.addWeightGradient(gradients, offset, features, dy);
                Head.addInputGradient(weights, offset, dy, dHidden);
            }
            dHidden.backThroughActivation<A>(hidden);
            let dInputs = trunk.backward<Learn>(weights, gradients, trunkOffset(layer), dHidden).toBatch();
            Input.backward(wiring, dInputs, state, gradient);
            if (mixes(layer))
                Mixing.backward<Size, Learn>(weights, gradients, mixingOffset(layer), wiring, state, gradient);
        }
    }

    /// Updates the gradient at one coordinate, and returns that at its transform's parameters.
    static Batch<P> backThroughTransform<let Clip : bool>(
        __constref Batch<P> parameters, Wire wire, __constref State state, inout State gradient)
    {
        Batch<P> dParameters;
        float slopes[kLanes] = gradient.point.at[wire.index];
        for (int lane = 0; lane < kLanes; lane++)
        {
            var x = diffPair(state.point.at[wire.index][lane]);
            var p = diffPair(parameters.getSample(lane));
            bwd_diff(T.forward)(x, p, wire.domain, { slopes[lane], gradient.logDet[lane] });
            slopes[lane] = x.d;
            [ForceUnroll]
            for (int i = 0; i < P; i++)
                dParameters.at[i][lane] = Clip ? clamp(p.d[i], -kGradientLimit, kGradientLimit) : p.d[i];
        }
        gradient.point.at[wire.index] = slopes;
        return dParameters;
    }
}
