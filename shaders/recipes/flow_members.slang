// A training step of several flows side by side, each on its own rows. They have the shape of
// flow_shape.slang, and follow one another in the layer table.

import recipes.flow_shape;
import recipes.user_code;
import tsnn.flows.objectives;

/// A limit on how much one draw may count where the flow has far more density than its teacher.
static const float kLargestExcess = 8;

struct MemberArguments
{
    /// The first member.
    Model model;
    TrainingStep step;
    FlowTape tape;
    TrainingRows table;
    InputRows points;
    /// For each row, the member that must not train on it, or else the teacher's log density.
    InputRows targets;
    /// The samples of each member, and the distance from its first to the next member's. A group runs
    /// one network at a time, so the stride is a whole number of groups.
    uint memberBatch, memberStride;
    /// Not zero if the rows are a teacher's draws.
    uint isTaught;
}

/// Rows for a thread's samples. One that the member must not see is drawn once more.
uint[kLanes] drawRows(MemberArguments args, uint first, uint member)
{
    var rows = args.table.draw(args.step, first);
    if (args.isTaught != 0)
        return rows;
    let others = args.table.draw(args.step, first + args.step.batchSize);
    for (int lane = 0; lane < kLanes; lane++)
        rows[lane] = select(args.targets.get(rows[lane], 0) == float(member), others[lane], rows[lane]);
    return rows;
}

/// Adds up minus the log density of each member at its own rows, and the gradient.
///
/// At the draws of a teacher p, the gradient of log q is weighted by 1 - q / p. The second term adds
/// nothing on average, but it takes the noise away as the flow q comes close to p.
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
    if (args.isTaught == 0)
        spreadOverSteps<FLOW_SIZE, Model>(model, args.step, first, raw);
    var state = raw;
    model.record(state, tape);

    float losses[kLanes], factors[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let target = args.targets.get(rows[lane], 0);
        let inBatch = first % args.memberStride + lane < args.memberBatch;
        let teaches = inBatch & ((args.isTaught != 0) | (target != float(member)));
        let ratio = select(args.isTaught != 0, exp(min(state.logDet[lane] - target, log(kLargestExcess))), 0.0);
        losses[lane] = select(inBatch, -state.logDet[lane], 0.0);
        factors[lane] = select(teaches, ratio - 1, 0.0);
    }
    let counted = model.learn(raw, state, factors, tape, args.step.gradients);
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] *= counted[lane] * args.memberStride / args.memberBatch;
    args.step.addLosses(losses);
}
