// A training step of a table network: it hides some cells of each row, and learns to predict them.

import recipes.table_shape;
import tsnn.optimizers.step;
import tsnn.random;

/// The share of the samples that use the order of the queries. See `Masks`.
static const float kOrderedShare = 0.5;
/// The share of such a sample's loss that is set aside for the cell that comes next.
static const float kNextShare = 0.5;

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

/// Which cells of each sample the network is shown, and how much each of the others counts.
///
/// Some samples show the cells that come before a point in a random order of the columns, which teaches
/// the network to condition on any of them. The others use the order of the queries. They stress the
/// cell that comes next, because its errors are those that a draw would have.
struct Masks
{
    Lanes isOrdered;
    /// The turn of a column that is certainly hidden.
    Lanes next;
    /// In a random order, the chance that each other column is shown.
    Lanes chance;
    uint seed[kLanes];
    Lanes hiddenCount;

    static This draw(TrainingStep step, uint first, uint columns)
    {
        This masks;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let words = step.words(first + lane, 1);
            masks.chance[lane] = toUnitInterval(words.x);
            masks.next[lane] = float(words.y % columns);
            masks.seed[lane] = words.z;
            masks.isOrdered[lane] = float(toUnitInterval(words.w) < kOrderedShare);
            masks.hiddenCount[lane] = 0;
        }
        return masks;
    }

    /// Writes the inputs for one column. Leaves in its two `slots` the symbol to predict, if any, and the score.
    [mutating]
    void apply(Column column, inout Cells cells, Slots inputs, Slots slots)
    {
        let turn = float(column.turn);
        Lanes shown, target;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let word = mixedBits(seed[lane] + uint(column.turn) * 0x9e3779b9u);
            let byChance = float(toUnitInterval(word) < chance[lane]) * float(turn != next[lane]);
            let isShown = select(isOrdered[lane] > 0, float(turn < next[lane]), byChance);
            shown[lane] = select(isShown > 0, cells.symbol[lane], kUnknown);
            target[lane] = select(isShown > 0, kUnknown, cells.symbol[lane]);
            hiddenCount[lane] += 1 - isShown;
            // A rounded number is spread over the scores that round to it.
            cells.score[lane] += (toUnitInterval(mixedBits(word + 1)) - 0.5) * cells.width[lane];
        }
        column.show(inputs, shown, cells.score);
        slots.write(0, target);
        slots.write(1, cells.score);
    }

    /// A hidden cell's share of its sample's loss.
    [ForceInline]
    [constref]
    float shareOf(Column column, int lane)
    {
        let stress = isOrdered[lane] * kNextShare;
        return (1 - stress) / hiddenCount[lane] + stress * float(float(column.turn) == next[lane]);
    }
}

/// Returns `weight` times the loss of the hidden cells, and replaces the outputs by `scale` times its gradient.
Lanes judgeOutputs(Model model, Slots slots, __constref Masks masks, Lanes weight, float scale)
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
            let own = select(target[lane] == kUnknown, 0.0, weight[lane] * masks.shareOf(column, lane));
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

/// The loss estimates minus a row's log probability, averaged over orders of the columns.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    let slots = args.workspace.of(thread.x);
    let rows = args.table.draw(args.step, first);
    var masks = Masks.draw(args.step, first, model.columns);
    model.inputSlots(slots).write(0, filled(1));
    for (uint i = 0; i < model.columns; i++)
    {
        var cells = Cells.load(args.cells, rows, i);
        masks.apply(model.column(i), cells, model.inputSlots(slots), slots.from(2 * i));
    }
    var weight = args.step.mask(first);
    for (int lane = 0; lane < kLanes; lane++)
        weight[lane] *= float(model.columns);

    Hidden sums[kDepth], features;
    sums[0] = Hidden.zero();
    model.addInputs(slots, 0, model.inputs, sums[0]);
    model.runTrunk(sums, features);
    model.writeOutputs(slots, 0, model.outputs, features);
    args.step.addLosses(judgeOutputs(model, slots, masks, weight, args.lossScale));
    model.learn(slots, args.step.gradients, sums, features);
}
