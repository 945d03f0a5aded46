// A training step of the flow or mixture of flow_shape.slang, with the loss FLOW_LOSS.

import recipes.flow_shape;
import recipes.user_code;
import tsnn.flows.objectives;
import tsnn.numerics;

typealias Loss = FLOW_LOSS;

struct TrainArguments
{
    Model model;
    TrainingStep step;
    FlowTape tape;
    /// The fields of `Tables`.
    TrainingRows table;
    InputRows points;
    InputRows targets;
    float logConstant;
}

#if defined(FLOW_SOURCE)
/// Adds up the loss at the points of FLOW_SOURCE, and its gradient.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainOnPoints(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let tape = args.tape.of(first);
    args.model.expectTables();
    var raw = State.begin();
    let examples = FLOW_SOURCE.load<FLOW_SIZE, Model>(args.model, { args.table, args.points, args.targets }, args.step, first, raw);
    var state = raw;
    args.model.record(state, tape);

    State gradient;
    var losses = Loss.about(examples, args.targets, args.logConstant).evaluate<FLOW_SIZE>(raw, state.logDet, gradient);
    weigh<FLOW_SIZE>(args.step.mask(first), 0, losses, gradient);
    let counted = args.model.learn(raw, state, gradient.logDet, tape, args.step.gradients);
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] *= counted[lane];
    args.step.addLosses(losses);
}
#else
/// Adds up the loss at the model's own draws, and its gradient, which passes through the sampling. The
/// table holds only contexts.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainOnDraws(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let model = args.model;
    model.expectTables();
    model.expectFirstWeights();
    var context = State.begin();
    Examples examples = {};
    if (model.contextCount() > 0)
    {
        examples.rows = args.table.draw(args.step, first);
        readRows(context, model.dimCount(), model.contextCount(), args.points, examples.rows);
    }
    DrawKey key = { args.step.words(0, 1).zw, first };
    let loss = Loss.about(examples, args.targets, args.logConstant);
    args.step.addLosses(model.learnFromDraws<Loss>(loss, context, key, args.step.mask(first), args.tape.of(first), args.step.gradients));
}
#endif
