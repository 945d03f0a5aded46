// The queries to a table network. Each goes through some columns in turn, and finds the distribution of
// one cell given all that are known by then.

import recipes.table_shape;
import tsnn.random;
import tsnn.tables.rules;

/// In nats, for a symbol that the query leaves out.
static const float kExclusionPenalty = 1e4;

enum Task : uint
{
    /// Writes the sum of the log probabilities of the known cells in the asked columns.
    Score,
    /// Draws the unknown cells of the asked columns. Writes a symbol and a score for each such column.
    Draw,
    /// For one column, writes the probability of each symbol, and then the score at each of `levels`.
    Predict,
}

struct QueryArguments
{
    Model model;
    Rules rules;
    Workspace workspace;
    RowRange range;
    InputRows cells;
    OutputRows result;
    /// A `Task`.
    uint task;
    /// For each column, whether the network sees its known cells from the start.
    StructuredBuffer<uint> isShown;
    StructuredBuffer<uint> asked;
    uint askedCount;
    /// Standard normal values.
    StructuredBuffer<float> levels;
    uint levelCount;
    /// Whether "missing" is a possible outcome. If not, every distribution is that of a cell that is present.
    uint allowsMissing;
    uint followsRules;
    uint2 key;

    void write(uint first, uint column, Lanes values)
    {
        for (int lane = 0; lane < kLanes && first + lane < range.count; lane++)
            result.set(first + lane, column, values[lane]);
    }

    /// Writes the inputs for what is known at the start. Slot i keeps the symbols of column i.
    void showKnownCells(uint rows[kLanes], Slots slots)
    {
        model.inputSlots(slots).write(0, filled(1));
        for (uint i = 0; i < model.columns; i++)
        {
            var known = Cells.load(cells, rows, i);
            if (isShown[i] == 0)
                known.symbol = filled(kUnknown);
            model.column(i).show(model.inputSlots(slots), known.symbol, known.score);
            slots.write(i, known.symbol);
        }
    }

    void excludeSymbols(uint index, Column column, Slots slots, SymbolHead head)
    {
        if (allowsMissing == 0)
            head.discourage(column.missing, filled(kExclusionPenalty));
        // Such a column has had no other numbers, so they can be scored but are never drawn.
        if (!column.hasSpline && Task(task) != Task.Score)
            head.discourage(column.other, filled(kExclusionPenalty));
        if (followsRules != 0)
            rules.apply(index, slots, head);
    }

    /// Replaces `own` by draws where it is unknown, and makes it unknown elsewhere.
    void drawCells(uint first, uint index, Column column, SymbolHead head, __constref SplineHead spline, inout Cells own)
    {
        Lanes level, latent;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let words = randomWords(key, range.first + first + lane, index);
            level[lane] = toUnitInterval(words.x);
            latent[lane] = toNormal(words.y, words.z);
        }
        let symbol = head.pick(level);
        if (column.hasSpline)
            own.score = spline.scoresAt(latent);
        for (int lane = 0; lane < kLanes; lane++)
        {
            let ofSymbol = model.symbolScores[column.firstOutput + int(symbol[lane])];
            own.score[lane] = select(symbol[lane] == float(column.other), own.score[lane], ofSymbol);
            own.symbol[lane] = select(own.symbol[lane] == kUnknown, symbol[lane], kUnknown);
        }
    }

    void writePrediction(uint first, SymbolHead head, __constref SplineHead spline)
    {
        for (int symbol = 0; symbol < head.count; symbol++)
            write(first, symbol, head.slots.read(symbol));
        for (uint i = 0; i < levelCount; i++)
            write(first, head.count + i, spline.scoresAt(filled(levels[i])));
    }
}

void addLogProbabilities(Column column, __constref Cells own, Lanes ofSymbol, __constref SplineHead spline, inout Lanes total)
{
    for (int lane = 0; lane < kLanes; lane++)
        total[lane] += select(own.symbol[lane] == kUnknown, 0.0, ofSymbol[lane]);
    if (column.other == column.symbols)
        return;
    let ofScore = spline.logProbability(own.score, own.width);
    for (int lane = 0; lane < kLanes; lane++)
        total[lane] += select(own.symbol[lane] == float(column.other), ofScore[lane], 0.0);
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void query(uint3 thread: SV_DispatchThreadID, uniform QueryArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    let slots = args.workspace.of(thread.x);
    let rows = args.range.rowsFrom(first);
    args.showKnownCells(rows, slots);

    Hidden sums[kDepth], features;
    sums[0] = Hidden.zero();
    var total = filled(0);
    // The inputs that are not yet in the first layer's sums.
    var news = int2(0, model.inputs);
    for (uint turn = 0; turn < args.askedCount; turn++)
    {
        let index = args.asked[turn];
        let column = model.column(index);
        model.addInputs(slots, news.x, news.y, sums[0]);
        model.runTrunk(sums, features);
        let end = column.firstOutput + column.symbols + (column.hasSpline ? kSplineParameters : 0);
        model.writeOutputs(slots, column.firstOutput, end, features);

        var own = Cells.load(args.cells, rows, index);
        SymbolHead head = { model.outputSlots(slots).from(column.firstOutput), column.symbols };
        var spline = SplineHead.load(head.slots.from(column.symbols), column.hasSpline);
        args.excludeSymbols(index, column, slots, head);
        let ofSymbol = head.normalize(model.logShares, column.firstOutput, own.symbol);
        if (Task(args.task) == Task.Score)
            addLogProbabilities(column, own, ofSymbol, spline, total);
        else if (Task(args.task) == Task.Predict)
            args.writePrediction(first, head, spline);
        else
        {
            args.drawCells(first, index, column, head, spline, own);
            args.write(first, 2 * turn, own.symbol);
            args.write(first, 2 * turn + 1, own.score);
        }

        column.show(model.inputSlots(slots), own.symbol, own.score);
        news = int2(column.firstInput, column.inputEnd);
        var known = slots.read(index);
        for (int lane = 0; lane < kLanes; lane++)
            known[lane] = max(known[lane], own.symbol[lane]);
        slots.write(index, known);
    }
    if (Task(args.task) == Task.Score)
        args.write(first, 0, total);
}
