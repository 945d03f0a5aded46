// A network from some of a row's cells to the distribution of each of the others (Uria, Murray and
// Larochelle, "A Deep and Tractable Density Estimator", 2014).
//
// Its first and last layers are split into blocks, and it loops over them at run time. So one kernel
// serves every table.

__exported import tsnn.backend;
__exported import tsnn.tables.columns;
__exported import tsnn.tables.spline_head;
__exported import tsnn.tables.symbol_head;

/// The inputs, or the outputs, of one block.
static const int kSlotBlock = 64;

/// It has `Depth` hidden layers. The weights are those of the blocks of inputs, of the layers between the
/// hidden ones (the trunk), and of the blocks of outputs.
///
/// The trunk is a loop, and not a `Chain`, to keep within the 16 KB of local variables that NVIDIA's
/// Vulkan allows. Tiles are `var`, because Slang copies a `let` to pass it by reference.
struct TableNetwork<let Width : int, let Depth : int>
{
    /// The first layer is stored transposed, with a row for each input. Its product is then an input
    /// gradient, which the back ends can add to a sum.
    typealias InputBlock = Dense<Width, kSlotBlock, false>;
    typealias TrunkLayer = Dense<Width, Width, true>;
    typealias OutputBlock = Dense<Width, kSlotBlock, true>;

    Weights weights;
    /// The fields of each `Column`.
    StructuredBuffer<int> columnWords;
    /// For each output that is a logit, the log of its symbol's share of all rows, and its score.
    StructuredBuffer<float> logShares;
    StructuredBuffer<float> symbolScores;
    uint columns;
    /// Input 0 is always 1, and so gives the first layer its biases.
    int inputs;
    int outputs;

    static int blocksUpTo(int end) { return (end + kSlotBlock - 1) / kSlotBlock; }

    uint inputOffset(int block) { return block * DenseLayout<Width, kSlotBlock, false>.kSize; }
    uint trunkOffset(int layer) { return inputOffset(blocksUpTo(inputs)) + layer * DenseLayout<Width, Width, true>.kSize; }
    uint outputOffset(int block) { return trunkOffset(Depth - 1) + block * DenseLayout<Width, kSlotBlock, true>.kSize; }

    Column column(uint index) { return Column.load(columnWords, index); }

    /// A thread's slots hold two values for each column, then the inputs, and then the outputs.
    Slots inputSlots(Slots slots) { return slots.from(2 * columns); }
    Slots outputSlots(Slots slots) { return inputSlots(slots).from(blocksUpTo(inputs) * kSlotBlock); }

    /// One block of `slots`, with zeros outside [low, high).
    static Tile<kSlotBlock> tileOf(Slots slots, int block, int low, int high)
    {
        let first = block * kSlotBlock;
        return Tile<kSlotBlock>.fromBatch(slots.from(first).readBatch<kSlotBlock>(low - first, high - first));
    }

    /// Adds to the first layer's sums the terms of the inputs in [low, high).
    void addInputs(Slots slots, int low, int high, inout Tile<Width> sums)
    {
        for (int block = low / kSlotBlock; block < blocksUpTo(high); block++)
        {
            var values = tileOf(inputSlots(slots), block, low, high);
            InputBlock.addInputGradient(weights, inputOffset(block), values, sums);
        }
    }

    /// From the first layer's sums, finds those of the other layers, and the last layer's activations.
    void runTrunk(inout Tile<Width> sums[Depth], out Tile<Width> features)
    {
        [unroll]
        for (int layer = 0; layer < Depth; layer++)
        {
            features = sums[layer].activated<SiLU>();
            if (layer + 1 < Depth)
                sums[min(layer + 1, Depth - 1)] = TrunkLayer.forward(weights, trunkOffset(layer), features);
        }
    }

    /// Writes the blocks of outputs that cover [low, high).
    void writeOutputs(Slots slots, int low, int high, __constref Tile<Width> features)
    {
        for (int block = low / kSlotBlock; block < blocksUpTo(high); block++)
        {
            var values = OutputBlock.forward(weights, outputOffset(block), features).toBatch();
            outputSlots(slots).from(block * kSlotBlock).writeBatch(values);
        }
    }

    /// Adds to the weights' gradient, once the outputs' slots hold the gradient at the outputs.
    /// It overwrites `features`.
    void learn(Slots slots, Accumulator gradients, inout Tile<Width> sums[Depth], inout Tile<Width> features)
    {
        var slopes = Tile<Width>.zero();
        for (int block = 0; block < blocksUpTo(outputs); block++)
        {
            var dOutputs = tileOf(outputSlots(slots), block, 0, outputs);
            OutputBlock.addWeightGradient(gradients, outputOffset(block), features, dOutputs);
            OutputBlock.addInputGradient(weights, outputOffset(block), dOutputs, slopes);
        }
        [unroll]
        for (int layer = Depth - 1; layer >= 0; layer--)
        {
            slopes.backThroughActivation<SiLU>(sums[layer]);
            if (layer == 0)
                break;
            features = sums[max(layer - 1, 0)].activated<SiLU>();
            TrunkLayer.addWeightGradient(gradients, trunkOffset(layer - 1), features, slopes);
            features = Tile<Width>.zero();
            TrunkLayer.addInputGradient(weights, trunkOffset(layer - 1), slopes, features);
            slopes = features;
        }
        for (int block = 0; block < blocksUpTo(inputs); block++)
        {
            var values = tileOf(inputSlots(slots), block, 0, inputs);
            InputBlock.addWeightGradient(gradients, inputOffset(block), slopes, values);
        }
    }
}
