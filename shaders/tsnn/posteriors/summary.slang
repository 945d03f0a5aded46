// A network that sums up a row of data, of any length, in a few features.

__exported import tsnn.backend;
__exported import tsnn.rows;

/// The first layer reads this many inputs at a time, so one kernel serves every length.
static const int kInputBlock = 32;

/// It has `Depth` hidden layers. The features are a linear function of the last one's activations, plus
/// one of the first one's sums, so that a linear trend need not pass through any activation.
///
/// The weights are those of the blocks of inputs, of the layers between the hidden ones, and of those two
/// functions. Tiles are `var`, because Slang copies a `let` to pass it by reference.
struct SummaryNetwork<let Width : int, let Depth : int, let Features : int>
{
    /// The first layer is stored transposed, with a row for each input. Its product is then an input
    /// gradient, which the back ends can add to a sum.
    typealias InputBlock = Dense<Width, kInputBlock, false>;
    typealias HiddenLayer = Dense<Width, Width, true>;
    typealias OutputLayer = Dense<Width, Features, true>;

    Weights weights;
    uint offset;
    /// After its last column comes an input of 1, which gives the first layer its biases.
    InputRows data;

    uint blocks() { return data.columns / kInputBlock + 1; }
    uint inputOffset(uint block) { return offset + block * DenseLayout<Width, kInputBlock, false>.kSize; }
    uint hiddenOffset(int layer) { return inputOffset(blocks()) + layer * DenseLayout<Width, Width, true>.kSize; }
    uint outputOffset(int layer) { return hiddenOffset(Depth - 1) + layer * DenseLayout<Width, Features, true>.kSize; }

    /// The network whose weights come `count` networks after this one's.
    This later(uint count) { return { weights, offset + count * (outputOffset(2) - offset), data }; }

    Tile<kInputBlock> inputs(uint rows[kLanes], uint block)
    {
        Batch<kInputBlock> batch;
        [unroll]
        for (int i = 0; i < kInputBlock; i++)
        {
            let column = block * kInputBlock + i;
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = column < data.columns ? data.get(rows[lane], column) : float(column == data.columns);
        }
        return Tile<kInputBlock>.fromBatch(batch);
    }

    /// The features of these rows. It leaves each layer's sums, before the activation, for `learn`.
    Batch<Features> forward(uint rows[kLanes], inout Tile<Width> sums[Depth])
    {
        var active = Tile<Width>.zero();
        for (uint block = 0; block < blocks(); block++)
        {
            var values = inputs(rows, block);
            InputBlock.addInputGradient(weights, inputOffset(block), values, active);
        }
        sums[0] = active;
        var features = OutputLayer.forward(weights, outputOffset(1), active).toBatch();
        [unroll]
        for (int layer = 0; layer < Depth; layer++)
        {
            active = sums[layer].activated<SiLU>();
            if (layer + 1 < Depth)
                sums[min(layer + 1, Depth - 1)] = HiddenLayer.forward(weights, hiddenOffset(layer), active);
        }
        let deep = OutputLayer.forward(weights, outputOffset(0), active).toBatch();
        [unroll]
        for (int i = 0; i < Features; i++)
            for (int lane = 0; lane < kLanes; lane++)
                features.at[i][lane] += deep.at[i][lane];
        return features;
    }

    /// Adds to the weights' gradient, given that at the features.
    void learn(uint rows[kLanes], inout Tile<Width> sums[Depth], Batch<Features> gradient, Accumulator gradients)
    {
        var dFeatures = Tile<Features>.fromBatch(gradient);
        var active = sums[Depth - 1].activated<SiLU>();
        var slopes = Tile<Width>.zero();
        OutputLayer.addWeightGradient(gradients, outputOffset(0), active, dFeatures);
        OutputLayer.addInputGradient(weights, outputOffset(0), dFeatures, slopes);
        [unroll]
        for (int layer = Depth - 1; layer >= 0; layer--)
        {
            slopes.backThroughActivation<SiLU>(sums[layer]);
            if (layer == 0)
                break;
            active = sums[max(layer - 1, 0)].activated<SiLU>();
            HiddenLayer.addWeightGradient(gradients, hiddenOffset(layer - 1), active, slopes);
            active = Tile<Width>.zero();
            HiddenLayer.addInputGradient(weights, hiddenOffset(layer - 1), slopes, active);
            slopes = active;
        }
        OutputLayer.addWeightGradient(gradients, outputOffset(1), sums[0], dFeatures);
        OutputLayer.addInputGradient(weights, outputOffset(1), dFeatures, slopes);
        for (uint block = 0; block < blocks(); block++)
        {
            var values = inputs(rows, block);
            InputBlock.addWeightGradient(gradients, inputOffset(block), slopes, values);
        }
    }
}
