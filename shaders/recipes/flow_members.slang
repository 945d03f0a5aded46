// A training step of several flows side by side, each on its own rows. They have the shape of
// flow_shape.slang, and follow one another in the layer table.

import recipes.flow_shape;
import recipes.user_code;
import tsnn.flows.objectives;

struct MemberArguments
{
    /// The first member.
    Model model;
    TrainingStep step;
    FlowTape tape;
    TrainingRows table;
    InputRows points;
    /// For each row, the member that must not train on it.
    InputRows folds;
    /// The samples of each member, and the distance from its first to the next member's. A group runs
    /// one network at a time, so the stride is a whole number of groups.
    uint memberBatch, memberStride;
    /// Not zero if rounded columns have been spread over their steps already.
    uint isSpread;
}

/// Rows for a thread's samples. One that the member must not see is drawn once more, and if that
/// fails too it adds nothing to the gradient.
uint[kLanes] drawRows(MemberArguments args, uint first, uint member)
{
    var rows = args.table.draw(args.step, first);
    let others = args.table.draw(args.step, first + args.step.batchSize);
    for (int lane = 0; lane < kLanes; lane++)
        rows[lane] = select(args.folds.get(rows[lane], 0) == float(member), others[lane], rows[lane]);
    return rows;
}

/// Adds up minus the log density of each member at its own rows, and the gradient.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainMembers(uint3 thread: SV_DispatchThreadID, uniform MemberArguments args)
{
    let first = beginThread(thread);
    let tape = args.tape.of(first);
    let member = first / args.memberStride;
    var model = args.model;
    model.firstLayer = member * (args.model.endLayer + 1);
    model.endLayer += model.firstLayer;
    model.expectTables();

    let rows = drawRows(args, first, member);
    var raw = State.begin();
    readRows(raw, 0, model.dimCount() + model.contextCount(), args.points, rows);
    spreadOverMasses(args.step, first, raw);
    if (args.isSpread == 0)
        spreadOverSteps<FLOW_SIZE, Model>(model, args.step, first, raw);
    var state = raw;
    model.record(state, tape);

    float losses[kLanes], factors[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let inBatch = first % args.memberStride + lane < args.memberBatch;
        losses[lane] = select(inBatch, -state.logDet[lane], 0.0);
        factors[lane] = select(inBatch & (args.folds.get(rows[lane], 0) != float(member)), -kLikelihoodScale, 0.0);
    }
    let counted = model.learn(raw, state, factors, tape, args.step.gradients);
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] *= counted[lane] * args.memberStride / args.memberBatch;
    args.step.addLosses(losses);
}
