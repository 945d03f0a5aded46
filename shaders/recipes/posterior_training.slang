// A training step of a posterior's members. Each is a summary network, and a flow that has its features
// as the context.

import recipes.member_batch;
import tsnn.numerics;
import tsnn.posteriors.summary;

typealias Summary = SummaryNetwork<SUMMARY_WIDTH, SUMMARY_DEPTH, SUMMARY_FEATURES>;

struct PosteriorArguments
{
    /// The first member's flow, and where its summary network begins among the weights.
    Model model;
    uint offset;
    TrainingStep step;
    FlowTape tape;
    TrainingRows table;
    /// The parameters of each simulation, and its data.
    InputRows points;
    InputRows data;
    InputRows folds;
    MemberBatch batch;
}

/// Adds up minus each member's log density of the parameters given their data, and the gradient.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainPosterior(uint3 thread: SV_DispatchThreadID, uniform PosteriorArguments args)
{
    let first = beginThread(thread);
    let tape = args.tape.of(first);
    let model = memberAt(args.model, args.batch.memberOf(first));
    Summary firstSummary = { model.weights, args.offset, args.data };
    let summary = firstSummary.later(args.batch.memberOf(first));
    model.expectTables();

    let rows = args.batch.drawRows(args.table, args.folds, args.step, first);
    var state = State.begin();
    readRows(state, 0, model.dims, args.points, rows);
    Tile<SUMMARY_WIDTH> sums[SUMMARY_DEPTH];
    var features = summary.forward(rows, sums);
    [unroll]
    for (int i = 0; i < SUMMARY_FEATURES; i++)
        state.point.at[model.dims + i] = features.at[i];
    model.record(state, tape);

    let logDensities = state.logDet;
    var factors = args.batch.factors(args.folds, rows, first);
    var counted = model.shrinkOutliers(state, factors);
    var gradient = model.backward<true>(state, factors, tape, args.step.gradients);
    markOverflow(gradient, model.dims + SUMMARY_FEATURES, counted);
    // The context's fixed maps are the identity, so its gradient is that at the features.
    [unroll]
    for (int i = 0; i < SUMMARY_FEATURES; i++)
        for (int lane = 0; lane < kLanes; lane++)
            features.at[i][lane] = clipped(gradient.point.at[model.dims + i][lane], kGradientLimit);
    summary.learn(rows, sums, features, args.step.gradients);
    args.step.addLosses(args.batch.losses(logDensities, counted, first));
}
