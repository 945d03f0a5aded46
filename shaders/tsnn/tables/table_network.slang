// A network from some of a row's cells to the distribution of each of the others (Uria, Murray and
// Larochelle, "A Deep and Tractable Density Estimator", 2014).
//
// Its first and last layers are split into blocks, and it loops over them at run time. So one kernel
// serves every table.

__exported import tsnn.nn.network;
__exported import tsnn.tables.columns;
__exported import tsnn.tables.spline_head;
__exported import tsnn.tables.symbol_head;

/// The inputs, or the outputs, of one block.
static const int kSlotBlock = 64;

/// The weights are those of the blocks of inputs, of `Trunk`, and of the blocks of outputs. Tiles are
/// `var` here, because Slang copies a `let` to pass it by reference.
struct TableNetwork<let First : int, let Last : int, Trunk : ILayers<First, Last>>
{
    /// The first layer is stored transposed, with a row for each input. Its product is then an input
    /// gradient, which the back ends can add to a sum.
    typealias InputBlock = Dense<First, kSlotBlock, false>;
    typealias OutputBlock = Dense<Last, kSlotBlock, true>;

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

    uint inputOffset(int block) { return block * DenseLayout<First, kSlotBlock, false>.kSize; }
    uint trunkOffset() { return inputOffset(blocksUpTo(inputs)); }
    uint outputOffset(int block) { return trunkOffset() + Trunk.size() + block * DenseLayout<Last, kSlotBlock, true>.kSize; }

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
    void addInputs(Slots slots, int low, int high, inout Tile<First> sums)
    {
        for (int block = low / kSlotBlock; block < blocksUpTo(high); block++)
        {
            var values = tileOf(inputSlots(slots), block, low, high);
            InputBlock.addInputGradient(weights, inputOffset(block), values, sums);
        }
    }

    /// The last hidden layer, before its activation.
    Tile<Last> runTrunk(inout Trunk trunk, __constref Tile<First> sums)
    {
        var activated = sums.activated<SiLU>();
        return trunk.forward(weights, trunkOffset(), activated);
    }

    /// Writes the blocks of outputs that cover [low, high).
    void writeOutputs(Slots slots, int low, int high, __constref Tile<Last> features)
    {
        for (int block = low / kSlotBlock; block < blocksUpTo(high); block++)
        {
            var values = OutputBlock.forward(weights, outputOffset(block), features).toBatch();
            outputSlots(slots).from(block * kSlotBlock).writeBatch(values);
        }
    }

    /// Adds to the weights' gradient, once the outputs' slots hold the gradient at the outputs.
    void learn(Slots slots, Accumulator gradients, __constref Tile<First> sums, __constref Trunk trunk,
               __constref Tile<Last> hidden, __constref Tile<Last> features)
    {
        var dHidden = Tile<Last>.zero();
        for (int block = 0; block < blocksUpTo(outputs); block++)
        {
            var dOutputs = tileOf(outputSlots(slots), block, 0, outputs);
            OutputBlock.addWeightGradient(gradients, outputOffset(block), features, dOutputs);
            OutputBlock.addInputGradient(weights, outputOffset(block), dOutputs, dHidden);
        }
        dHidden.backThroughActivation<SiLU>(hidden);
        var dSums = trunk.backward<true>(weights, gradients, trunkOffset(), dHidden);
        dSums.backThroughActivation<SiLU>(sums);
        for (int block = 0; block < blocksUpTo(inputs); block++)
        {
            var values = tileOf(inputSlots(slots), block, 0, inputs);
            InputBlock.addWeightGradient(gradients, inputOffset(block), dSums, values);
        }
    }
}
