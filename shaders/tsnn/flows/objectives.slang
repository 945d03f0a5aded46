// What a flow's training kernel needs besides the model: a source of points, and a loss.

import tsnn.custom.row_function;
import tsnn.numerics;
import tsnn.random;
__exported import tsnn.flows.distribution;
__exported import tsnn.optimizers.step;

/// The training data that the host has put on the device.
struct Tables
{
    TrainingRows table;
    /// The coordinates, if the rows have any, and then the context.
    InputRows points;
    /// Whatever else the loss needs of each row.
    InputRows targets;
}

/// What a loss may need to know of a thread's points.
struct Examples
{
    uint rows[kLanes];
    /// The target over the density that drew the point, with a mean near 1.
    float weights[kLanes];
    /// The log of that density, less the model's constant.
    float logDensities[kLanes];
    /// A factor on the point's loss. It is 1 if points were picked in proportion to 1 + weight, (1 +
    /// weight) / 2 if they were picked evenly, and 0 for a point that must not count.
    float shares[kLanes];
    /// 1 for a plain sample of the target, which has neither a weight nor a density.
    float plain[kLanes];
}

interface IPointSource
{
    /// Puts the raw points and contexts of the step's samples from `first` in `state`.
    static Examples load<let Size : int, Model : IDistribution<Size>>(
        Model model, Tables tables, TrainingStep step, uint first, inout FlowState<Size> state);
}

/// Lets each point that is on a point mass take a random place in that mass's gap.
void spreadOverMasses<let Size : int>(TrainingStep step, uint first, inout FlowState<Size> state)
{
    for (int lane = 0; lane < kLanes; lane++)
        state.spread[lane] = step.words(first + lane, 0).x;
}

/// Moves each value of a rounded column to a random place within its step, unless it is a point mass.
void spreadOverSteps<let Size : int, Model : IDistribution<Size>>(
    Model model, TrainingStep step, uint first, inout FlowState<Size> state)
{
    for (uint i = 0; i < model.dimCount(); i++)
    {
        let marginal = model.marginalOf(i);
        if (marginal.jitter == 0)
            continue;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let draw = toUnitInterval(step.words(first + lane, 1 + i).w);
            let x = state.point.at[i][lane];
            state.point.at[i][lane] = select(model.isPointMass(i, x), x, marginal.jittered(x, draw));
        }
    }
}

/// Rows of a table. Rounded values are spread over their step. If `Weighted`, the targets are each
/// row's weight, log density and share.
struct TablePoints<let Weighted : bool> : IPointSource
{
    static Examples load<let Size : int, Model : IDistribution<Size>>(
        Model model, Tables tables, TrainingStep step, uint first, inout FlowState<Size> state)
    {
        Examples examples;
        examples.rows = tables.table.draw(step, first);
        readRows(state, 0, model.dimCount() + model.contextCount(), tables.points, examples.rows);
        model.expectFirstWeights();
        for (int lane = 0; lane < kLanes && Weighted; lane++)
        {
            examples.weights[lane] = tables.targets.get(examples.rows[lane], 0);
            examples.logDensities[lane] = tables.targets.get(examples.rows[lane], 1);
            examples.shares[lane] = tables.targets.get(examples.rows[lane], 2);
            examples.plain[lane] = 0;
        }
        spreadOverMasses(step, first, state);
        if (!Weighted)
            spreadOverSteps<Size, Model>(model, step, first, state);
        return examples;
    }
}

/// A loss that is made for one thread's examples. Only a loss that can train on the flow's own draws
/// needs to give slopes at the point.
interface IFlowLoss : IPointLoss
{
    /// `logConstant` is the constant term that the kernel's log densities leave out.
    static This about(Examples examples, InputRows targets, float logConstant);
}

/// What the gradient of a likelihood is multiplied by; the host divides by it. It keeps the gradients of
/// a sharp density under `kGradientLimit`. Clipped, they are biased, and a flow drifts away from the
/// detail that it has learnt.
static const float kLikelihoodScale = 1.0 / 16;

/// Minus the log density. The host adds the model's constant.
struct NegativeLogLikelihood : IFlowLoss
{
    static This about(Examples examples, InputRows targets, float logConstant) { return {}; }

    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            gradient.logDet[lane] = -kLikelihoodScale;
            logDensities[lane] = -logDensities[lane];
        }
        return logDensities;
    }
}

/// For the target p, the flow q and the density r that drew a point, the KL divergence's gradient
/// is the mean of -(p - q) / r times that of log q. The q in it adds nothing on average, but takes
/// the noise away as the flow comes close, and keeps it from growing spikes on reused points. The
/// chi-squared divergence has p^2 / q in place of p. Both report the KL divergence.
struct WeightedDivergence<let ChiSquared : bool> : IFlowLoss
{
    /// Limits on how much one sample's gradient may count, and on the ratio of the target to the flow.
    static const float kLargestPull = 8;
    static const float kLargestRatio = 8;

    Examples examples;

    static This about(Examples examples, InputRows targets, float logConstant) { return { examples }; }

    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient)
    {
        float losses[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let p = examples.weights[lane];
            let logQ = min(logDensities[lane] - examples.logDensities[lane], 40);
            let q = exp(logQ);
            let unit = 2 / (1 + p);
            let emphasis = ChiSquared ? min(p / max(q, 1e-30), kLargestRatio) : 1;
            let loss = unit * (p * (log(max(p, 1e-30)) - logQ) - p + min(q, kLargestPull * (1 + p)));
            let pull = clamp(unit * (p * emphasis - q), -kLargestPull, 2 * kLargestRatio);
            let isPlain = examples.plain[lane] > 0;
            losses[lane] = select(isPlain, 0.0, examples.shares[lane] * loss);
            losses[lane] = select(isFiniteBits(logDensities[lane]), losses[lane], quietNaN());
            gradient.logDet[lane] = select(isPlain, -1.0, -examples.shares[lane] * pull);
        }
        return losses;
    }
}

/// Huber's loss of the gap from the log density to each row's target, which leaves out the model's
/// constant too. A density that is too low pulls harder than one that is too high.
struct LogDensityGap : IFlowLoss
{
    static const float kLargestPush = 2;
    static const float kLargestPull = 3;

    float wanted[kLanes];

    static This about(Examples examples, InputRows targets, float logConstant)
    {
        This loss;
        for (int lane = 0; lane < kLanes; lane++)
            loss.wanted[lane] = targets.get(examples.rows[lane], 0);
        return loss;
    }

    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient)
    {
        float losses[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let gap = wanted[lane] - logDensities[lane];
            let pull = clamp(gap, -kLargestPush, kLargestPull);
            losses[lane] = pull * (gap - 0.5 * pull);
            gradient.logDet[lane] = -kLikelihoodScale * pull;
        }
        return losses;
    }
}

/// The KL divergence from the flow to a target, less the model's constant. `F` gives the target's
/// log at the first `Given` values of a state: the D coordinates, and then any context.
struct ReverseDivergence<let D : int, let Given : int, F : IDifferentiableRowFunction<Given, 1>> : IFlowLoss
{
    static This about(Examples examples, InputRows targets, float logConstant) { return {}; }

    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            float given[Given];
            [unroll]
            for (int i = 0; i < Given; i++)
                given[i] = point.point.at[i][lane];
            logDensities[lane] -= F.run(given)[0];
            let slopes = F.runBackward(given, { -1.0 });
            [unroll]
            for (int i = 0; i < D; i++)
                gradient.point.at[i][lane] = slopes[i];
            gradient.logDet[lane] = 1;
        }
        return logDensities;
    }
}

/// `F` takes `Given` numbers: the D coordinates, the log density, C of the context, and the row's targets.
struct CustomFlowLoss<let D : int, let C : int, let Given : int, F : IDifferentiableRowFunction<Given, 1>> : IFlowLoss
{
    uint rows[kLanes];
    InputRows targets;
    float logConstant;

    static This about(Examples examples, InputRows targets, float logConstant)
    {
        return { examples.rows, targets, logConstant };
    }

    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient)
    {
        float losses[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            float given[Given];
            [unroll]
            for (int i = 0; i < D + C; i++)
                given[i + int(i >= D)] = point.point.at[i][lane];
            given[D] = logDensities[lane] + logConstant;
            [unroll]
            for (int i = D + 1 + C; i < Given; i++)
                given[i] = targets.get(rows[lane], i - (D + 1 + C));
            losses[lane] = F.run(given)[0];
            let slopes = F.runBackward(given, { 1.0 });
            [unroll]
            for (int i = 0; i < D; i++)
                gradient.point.at[i][lane] = slopes[i];
            gradient.logDet[lane] = slopes[D];
        }
        return losses;
    }
}
