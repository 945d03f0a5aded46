// A neural field: an encoding, layers, and an activation on the output.

__exported import tsnn.encodings.encoding;
__exported import tsnn.nn.network;

struct FieldWeights
{
    Weights network;
    Grids grids;
}

/// An instance remembers what `forward` computed, so that `backward` can use it.
struct Field<let In : int, let Features : int, let Out : int, E : IEncoding,
             Layers : ILayers<Features, Out>, A : IActivation>
{
    Layers layers;
    Batch<Out> beforeActivation;

    /// Keeps the weights at hand, where the back end can, for a kernel that runs `forward` many times.
    static void hold(FieldWeights weights)
    {
        if (!kHoldsWeights)
            return;
        Layers unused;
        setHolding(true);
        unused.forward(weights.network, 0, Tile<Features>.zero());
        setHolding(false);
    }

    [mutating]
    Batch<Out> forward(FieldWeights weights, __constref Batch<In> x)
    {
        Batch<Features> features = {};
        E.encode(weights.grids, x, features);
        beforeActivation = layers.forward(weights.network, 0, Tile<Features>.fromBatch(features)).toBatch();
        return activate<A, Out>(beforeActivation);
    }

    /// Returns the gradient at the encoded features. The gradient that enters the last layer is first clipped
    /// to `limit`.
    [constref]
    Batch<Features> backward<let Learn : bool>(FieldWeights weights, Accumulator gradients, Batch<Out> dy, float limit)
    {
        [unroll]
        for (int i = 0; i < Out; i++)
            for (int lane = 0; lane < kLanes; lane++)
                dy.at[i][lane] = clamp(activationGradient<A>(beforeActivation.at[i][lane], dy.at[i][lane]), -limit, limit);
        return layers.backward<Learn>(weights.network, gradients, 0, Tile<Out>.fromBatch(dy)).toBatch();
    }
}
