// Several networks joined by a function of one sample, `F`.
//
// Networks run on whole tiles, so `F` cannot call them. It is given the features and every network's
// output, and its results are the model's output and every network's input (see nn/net.slang). It
// runs once for each network, to find that one's input from the outputs so far, and once at the end.
// The compiler drops what each run does not need.

import tsnn.custom.parts;
import tsnn.nn.network;

/// One network and all those after it. An instance remembers what `forward` computed.
interface IStages<let Given : int, let Results : int>
{
    static uint size();

    /// Runs the networks in turn, and writes their outputs into `given`.
    [mutating]
    void forward(Weights weights, uint offset, inout Batch<Given> given);

    /// Writes the gradients at the networks' inputs into `dResults`.
    [constref]
    void backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset,
                                    __constref Batch<Given> given, inout Batch<Results> dResults);
}

struct NoStages<let Given : int, let Results : int> : IStages<Given, Results>
{
    static uint size() { return 0; }

    [mutating]
    void forward(Weights weights, uint offset, inout Batch<Given> given) {}

    [constref]
    void backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset,
                                    __constref Batch<Given> given, inout Batch<Results> dResults) {}
}

/// One network. Its input begins at index `InputAt` of the results of `F`, and its output goes to index
/// `OutputAt` of the values that `F` is given.
struct Stage<let Given : int, let Results : int, F : IDifferentiableRowFunction<Given, Results>,
             let In : int, let Out : int, let InputAt : int, let OutputAt : int,
             Layers : ILayers<In, Out>, A : IActivation, Rest : IStages<Given, Results>>
    : IStages<Given, Results>
{
    Layers layers;
    Batch<Out> beforeActivation;
    Rest rest;

    static uint size() { return Layers.size() + Rest.size(); }

    [mutating]
    void forward(Weights weights, uint offset, inout Batch<Given> given)
    {
        let x = resultsOf<In, Given, Results, F>(given, InputAt);
        beforeActivation = layers.forward(weights, offset, Tile<In>.fromBatch(x)).toBatch();
        given.place(OutputAt, activate<A, Out>(beforeActivation));
        rest.forward(weights, offset + Layers.size(), given);
    }

    [constref]
    void backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset,
                                    __constref Batch<Given> given, inout Batch<Results> dResults)
    {
        rest.backward<Learn>(weights, gradients, offset + Layers.size(), given, dResults);
        var y = diffPair(beforeActivation);
        activateBackward<A, Out>(y, slopesOf<Out, Given, Results, F>(given, dResults, OutputAt));
        dResults.place(InputAt, layers.backward<Learn>(weights, gradients, offset, Tile<Out>.fromBatch(y.d)).toBatch());
    }
}

struct Architecture<let In : int, let Out : int, let Given : int, let Results : int,
                    F : IDifferentiableRowFunction<Given, Results>, Stages : IStages<Given, Results>>
    : ILayers<In, Out>
{
    Batch<Given> given;
    Stages stages;

    static uint size() { return Stages.size(); }

    [mutating]
    Tile<Out> forward(Weights weights, uint offset, __constref Tile<In> x)
    {
        // Stand-ins for the outputs not yet known. Zeros would give debug mode NaNs that do not matter.
        [unroll]
        for (int i = In; i < Given; i++)
            for (int lane = 0; lane < kLanes; lane++)
                given.at[i][lane] = 0.5 / i;
        given.place(0, x.toBatch());
        stages.forward(weights, offset, given);
        return Tile<Out>.fromBatch(resultsOf<Out, Given, Results, F>(given, 0));
    }

    [constref]
    Tile<In> backward<let Learn : bool>(Weights weights, Accumulator gradients, uint offset, __constref Tile<Out> dy)
    {
        Batch<Results> dResults = {};
        dResults.place(0, dy.toBatch());
        stages.backward<Learn>(weights, gradients, offset, given, dResults);
        return Tile<In>.fromBatch(slopesOf<In, Given, Results, F>(given, dResults, 0));
    }
}

/// Runs `F` on each sample, and returns `Count` of its results, beginning at index `first`.
Batch<Count> resultsOf<let Count : int, let Given : int, let Results : int, F : IRowFunction<Given, Results>>(
    __constref Batch<Given> given, int first)
{
    Batch<Count> part;
    for (int lane = 0; lane < kLanes; lane++)
        part.setSample(lane, Array<float, Count>.readFrom(F.run(rowOf<Given>(given, 0, lane)), first));
    return part;
}

/// Returns the gradient at `Count` of the values that `F` is given, beginning at index `first`.
Batch<Count> slopesOf<let Count : int, let Given : int, let Results : int, F : IDifferentiableRowFunction<Given, Results>>(
    __constref Batch<Given> given, __constref Batch<Results> dResults, int first)
{
    Batch<Count> part;
    for (int lane = 0; lane < kLanes; lane++)
    {
        let slopes = F.runBackward(rowOf<Given>(given, 0, lane), rowOf<Results>(dResults, 0, lane));
        part.setSample(lane, Array<float, Count>.readFrom(slopes, first));
    }
    return part;
}
