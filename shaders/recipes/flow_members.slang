// A training step of several flows side by side.

import recipes.member_batch;
import recipes.user_code;

struct MemberArguments
{
    /// The first member.
    Model model;
    TrainingStep step;
    FlowTape tape;
    TrainingRows table;
    InputRows points;
    InputRows folds;
    MemberBatch batch;
    /// Not zero if rounded columns have been spread over their steps already.
    uint isSpread;
}

/// Adds up minus the log density of each member at its own rows, and the gradient.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainMembers(uint3 thread: SV_DispatchThreadID, uniform MemberArguments args)
{
    let first = beginThread(thread);
    let tape = args.tape.of(first);
    let model = memberAt(args.model, args.batch.memberOf(first));
    model.expectTables();

    let rows = args.batch.drawRows(args.table, args.folds, args.step, first);
    var raw = State.begin();
    readRows(raw, 0, model.dimCount() + model.contextCount(), args.points, rows);
    spreadOverMasses(args.step, first, raw);
    if (args.isSpread == 0)
        spreadOverSteps<FLOW_SIZE, Model>(model, args.step, first, raw);
    var state = raw;
    model.record(state, tape);

    let logDensities = state.logDet;
    let counted = model.learn(raw, state, args.batch.factors(args.folds, rows, first), tape, args.step.gradients);
    args.step.addLosses(args.batch.losses(logDensities, counted, first));
}
