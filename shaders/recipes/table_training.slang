// A training step of a table network: it hides some cells of each row, and learns to predict them.

import recipes.table_shape;
import tsnn.optimizers.step;
import tsnn.random;

struct TrainArguments
{
    Model model;
    TrainingStep step;
    Workspace workspace;
    TrainingRows table;
    InputRows cells;
    /// What the gradient is multiplied by, to suit half precision.
    float lossScale;
}

/// Shows the network the cells that come before some point in a random order of the columns. For each
/// column it leaves in `slots` the symbol to predict, if any, and the score. Returns how many are hidden.
Lanes showSomeCells(Model model, InputRows table, uint rows[kLanes], TrainingStep step, uint first, Slots slots)
{
    // One column is hidden for certain, and each other is shown with a chance that is itself uniform.
    Lanes chance, hiddenCount;
    uint seed[kLanes], next[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let words = step.words(first + lane, 1);
        chance[lane] = toUnitInterval(words.x);
        next[lane] = words.y % model.columns;
        seed[lane] = words.z;
        hiddenCount[lane] = 0;
    }
    model.inputSlots(slots).write(0, filled(1));
    for (uint i = 0; i < model.columns; i++)
    {
        var cells = Cells.load(table, rows, i);
        Lanes shown, target;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let word = mixedBits(seed[lane] + i * 0x9e3779b9u);
            let isShown = select(next[lane] == i, 2.0, toUnitInterval(word)) < chance[lane];
            shown[lane] = select(isShown, cells.symbol[lane], kUnknown);
            target[lane] = select(isShown, kUnknown, cells.symbol[lane]);
            hiddenCount[lane] += float(!isShown);
            // A rounded number is spread over the scores that round to it.
            cells.score[lane] += (toUnitInterval(mixedBits(word + 1)) - 0.5) * cells.width[lane];
        }
        model.column(i).show(model.inputSlots(slots), shown, cells.score);
        slots.write(2 * i, target);
        slots.write(2 * i + 1, cells.score);
    }
    return hiddenCount;
}

/// Returns `weight` times the loss of the hidden cells, and replaces the outputs by `scale` times its gradient.
Lanes judgeOutputs(Model model, Slots slots, Lanes weight, float scale)
{
    var losses = filled(0);
    for (uint i = 0; i < model.columns; i++)
    {
        let column = model.column(i);
        let target = slots.read(2 * i);
        SymbolHead head = { model.outputSlots(slots).from(column.firstOutput), column.symbols };
        let ofSymbol = head.normalize(model.logShares, column.firstOutput, target);
        Lanes scaled;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let own = select(target[lane] == kUnknown, 0.0, weight[lane]);
            losses[lane] -= own * ofSymbol[lane];
            scaled[lane] = own * scale;
        }
        head.leaveGradient(target, scaled);
        if (!column.hasSpline)
            continue;
        for (int lane = 0; lane < kLanes; lane++)
            scaled[lane] *= float(target[lane] == float(column.other));
        let splineSlots = head.slots.from(column.symbols);
        var spline = SplineHead.load(splineSlots, true);
        let ofScore = spline.leaveGradient(splineSlots, slots.read(2 * i + 1), scaled);
        for (int lane = 0; lane < kLanes; lane++)
            losses[lane] -= scaled[lane] / scale * ofScore[lane];
    }
    return losses;
}

/// The loss is an unbiased estimate of minus the row's log probability, averaged over all orders.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    let slots = args.workspace.of(thread.x);
    let hiddenCount = showSomeCells(model, args.cells, args.table.draw(args.step, first), args.step, first, slots);
    var weight = args.step.mask(first);
    for (int lane = 0; lane < kLanes; lane++)
        weight[lane] *= float(model.columns) / hiddenCount[lane];

    var sums = Tile<kFirstWidth>.zero();
    model.addInputs(slots, 0, model.inputs, sums);
    Trunk trunk;
    var hidden = model.runTrunk(trunk, sums);
    var features = hidden.activated<SiLU>();
    model.writeOutputs(slots, 0, model.outputs, features);
    args.step.addLosses(judgeOutputs(model, slots, weight, args.lossScale));
    model.learn(slots, args.step.gradients, sums, trunk, hidden, features);
}
