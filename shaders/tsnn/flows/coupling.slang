// A stack of coupling layers (Dinh et al., "Density estimation using Real NVP", 2017).
//
// The number of layers and of dimensions are run-time values, so the code grows with neither.

import tsnn.numerics;
__exported import tsnn.flows.transform;
__exported import tsnn.nn.network;

/// A conditioner sees its inputs softly clipped to this, so far tails cannot overflow it.
static const float kConditionerLimit = 8;
/// Coordinates stay within this, so that their squares are finite.
static const float kCoordinateLimit = 1e15;
/// One sample's gradient at a transform's parameter is clipped to this, so that the products after
/// it stay within half precision.
static const float kGradientLimit = 1000;

/// Points on their way through a flow.
struct FlowState<let MaxDims : int>
{
    Batch<MaxDims> point;
    /// The log determinant of the forward map's Jacobian, over the layers passed so far.
    float logDet[kLanes];
}

/// The inputs of every transform, which the forward pass leaves for the backward pass.
struct FlowTape
{
    RWStructuredBuffer<float> values;
    /// Samples in the launch, masked ones included.
    uint stride;

    /// Signed, because an index that may wrap around stops a loop from becoming SIMD.
    int slot(uint transform, uint sample) { return int(transform * stride + sample); }
}

/// In each layer half of the coordinates, rounded down, stay and feed `Trunk`. After the activation
/// `A`, one linear head for each other coordinate gives the parameters of its transform `T`.
struct CouplingFlow<let MaxDims : int, let MaxKept : int, let Width : int, let P : int,
                    Trunk : ILayers<MaxKept, Width>, A : IActivation, T : ITransform<P>>
{
    typealias Head = Dense<Width, P, true>;
    typealias State = FlowState<MaxDims>;

    Weights weights;
    /// For each layer, the coordinates that stay and then those that it transforms.
    StructuredBuffer<uint> order;
    uint dims;
    uint layers;

    property uint kept { get { return dims / 2; } }
    property uint heads { get { return dims - kept; } }

    uint trunkOffset(uint layer)
    {
        return layer * (Trunk.size() + heads * DenseLayout<Width, P, true>.kSize);
    }

    uint headOffset(uint layer, uint head)
    {
        return trunkOffset(layer) + Trunk.size() + head * DenseLayout<Width, P, true>.kSize;
    }

    uint keptCoordinate(uint layer, uint i) { return order[layer * dims + i]; }
    uint headCoordinate(uint layer, uint head) { return order[layer * dims + kept + head]; }

    /// The trunk's output before its activation.
    Tile<Width> runTrunk(inout Trunk trunk, uint layer, __constref State state)
    {
        Batch<MaxKept> inputs;
        [ForceUnroll]
        for (int i = 0; i < MaxKept; i++)
        {
            let used = i < kept;
            let coordinate = keptCoordinate(layer, used ? i : 0);
            for (int lane = 0; lane < kLanes; lane++)
                inputs.at[i][lane] = used ? softClip(state.point.at[coordinate][lane], kConditionerLimit) : 0;
        }
        return trunk.forward(weights, trunkOffset(layer), Tile<MaxKept>.fromBatch(inputs));
    }

    void applyLayer<let Inverse : bool>(uint layer, inout State state)
    {
        Trunk trunk;
        let features = runTrunk(trunk, layer, state).activated<A>();
        for (uint head = 0; head < heads; head++)
        {
            let parameters = Head.forward(weights, headOffset(layer, head), features).toBatch();
            let coordinate = headCoordinate(layer, head);
            float values[kLanes] = state.point.at[coordinate];
            for (int lane = 0; lane < kLanes; lane++)
            {
                Mapped mapped;
                if (Inverse)
                    mapped = T.inverse(values[lane], parameters.getSample(lane));
                else
                    mapped = T.forward(values[lane], parameters.getSample(lane));
                values[lane] = clamp(mapped.value, -kCoordinateLimit, kCoordinateLimit);
                state.logDet[lane] += mapped.logSlope;
            }
            state.point.at[coordinate] = values;
        }
    }

    void toLatent(inout State state)
    {
        for (uint layer = 0; layer < layers; layer++)
            applyLayer<false>(layer, state);
    }

    void fromLatent(inout State state)
    {
        for (uint layer = layers; layer-- > 0;)
            applyLayer<true>(layer, state);
    }

    /// `toLatent` for the samples from `firstSample`, keeping what `backward` needs.
    void record(inout State state, FlowTape tape, uint firstSample)
    {
        for (uint layer = 0; layer < layers; layer++)
        {
            for (uint head = 0; head < heads; head++)
            {
                let slot = tape.slot(layer * heads + head, firstSample);
                let coordinate = headCoordinate(layer, head);
                for (int lane = 0; lane < kLanes; lane++)
                    tape.values[slot + lane] = state.point.at[coordinate][lane];
            }
            applyLayer<false>(layer, state);
        }
    }

    /// Takes `state` and `gradient` from the latent side back to the data's side, and adds to the
    /// weights' gradients. Each conditioner is computed again, which is cheaper than storing it.
    void backward(inout State state, inout State gradient, FlowTape tape, uint firstSample, Accumulator gradients)
    {
        for (uint layer = layers; layer-- > 0;)
        {
            Trunk trunk;
            let hidden = runTrunk(trunk, layer, state);
            let features = hidden.activated<A>();
            var dHidden = Tile<Width>.zero();
            for (uint head = 0; head < heads; head++)
            {
                let offset = headOffset(layer, head);
                let coordinate = headCoordinate(layer, head);
                let slot = tape.slot(layer * heads + head, firstSample);
                for (int lane = 0; lane < kLanes; lane++)
                    state.point.at[coordinate][lane] = tape.values[slot + lane];
                let parameters = Head.forward(weights, offset, features).toBatch();
                let dy = Tile<P>.fromBatch(backThroughTransform(parameters, coordinate, state, gradient));
                Head.addWeightGradient(gradients, offset, features, dy);
                Head.addInputGradient(weights, offset, dy, dHidden);
            }
            dHidden.backThroughActivation<A>(hidden);
            let dInputs = trunk.backward(weights, gradients, trunkOffset(layer), dHidden).toBatch();
            backThroughInputs(dInputs, layer, state, gradient);
        }
    }

    /// Updates the gradient at one coordinate, and returns that at its transform's parameters.
    static Batch<P> backThroughTransform(__constref Batch<P> parameters, uint coordinate, __constref State state, inout State gradient)
    {
        Batch<P> dParameters;
        float slopes[kLanes] = gradient.point.at[coordinate];
        for (int lane = 0; lane < kLanes; lane++)
        {
            var x = diffPair(state.point.at[coordinate][lane]);
            var p = diffPair(parameters.getSample(lane));
            Mapped dMapped;
            dMapped.value = slopes[lane];
            dMapped.logSlope = gradient.logDet[lane];
            bwd_diff(T.forward)(x, p, dMapped);
            slopes[lane] = x.d;
            [ForceUnroll]
            for (int i = 0; i < P; i++)
                dParameters.at[i][lane] = clamp(p.d[i], -kGradientLimit, kGradientLimit);
        }
        gradient.point.at[coordinate] = slopes;
        return dParameters;
    }

    void backThroughInputs(Batch<MaxKept> dInputs, uint layer, __constref State state, inout State gradient)
    {
        for (uint i = 0; i < kept; i++)
        {
            let coordinate = keptCoordinate(layer, i);
            for (int lane = 0; lane < kLanes; lane++)
            {
                var x = diffPair(state.point.at[coordinate][lane]);
                bwd_diff(softClip)(x, kConditionerLimit, dInputs.at[i][lane]);
                gradient.point.at[coordinate][lane] += x.d;
            }
        }
    }
}
