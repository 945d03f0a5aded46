// Several linear layers, called heads, that read the same input. Each thread of a team (team.slang)
// takes the outputs of one.

import tsnn.backends.contract;
import tsnn.backends.products;
#if defined(TSNN_BACKEND_MMA) && !defined(TSNN_TF32)
import tsnn.backends.mma_gradient;
#endif
import tsnn.backends.team;

/// `count` layers with biases, at most kTeam, stored one after another from `offset`. Member m of the
/// team gets the outputs of layer m. Any further members get those of the last layer again, and must
/// pass zeros as their `slopes`.
struct Heads<let In : int, let Out : int>
{
    typealias Product = Dense<In, Out, true>;
    static const int kSize = DenseLayout<In, Out, true>.kSize;

    [ForceInline]
    static Batch<Out> forward(Weights weights, uint offset, uint count, __constref Tile<In> x)
    {
#if defined(TSNN_BACKEND_MMA)
        Tile<Out> y[kTeam];
        [unroll]
        for (int member = 0; member < kTeam; member++)
            y[member] = Product.forward(weights, offset + min(member, count - 1) * kSize, x);
        return batchOfMember<Out, kTeam>(y);
#else
        return Product.forward(weights, offset, x).toBatch();
#endif
    }

    /// Adds the gradient at `x` to `dx` and, if `Learn`, to that of the weights.
    [ForceInline]
    static void backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, uint count,
                                           __constref Tile<In> x, Batch<Out> slopes, inout Tile<In> dx)
    {
#if defined(TSNN_BACKEND_MMA) && !defined(TSNN_TF32)
        var dy = tilesOfMembers<Out, kTeam>(slopes);
        if (Learn)
            WeightGradients<In, Out, true, kTeam>.add(gradients, offset, count, x, dy);
        [unroll]
        for (int member = 0; member < kTeam; member++)
            Product.addInputGradient(weights, offset + min(member, count - 1) * kSize, dy[member], dx);
#else
        var dy = Tile<Out>.fromBatch(slopes);
        if (Learn)
            Product.addWeightGradient(gradients, offset, x, dy);
        Product.addInputGradient(weights, offset, dy, dx);
#endif
    }
}
