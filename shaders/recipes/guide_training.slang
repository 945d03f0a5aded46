// A training step of a PathGuide, on the records of guide_paths.slang.
//
// It lowers the KL divergence from the light that a point scatters, by the direction that it came from, to
// the mixture of the guide and the material (Mueller et al., 2019).

import recipes.guide_shape;
import tsnn.numerics;
import tsnn.optimizers.step;

/// A record counts for at most this many times the light that the field expects.
static const float kLargestWeight = 64;
/// Light is compared with what the field expects, plus this. Without it, the estimate would fall for ever where
/// paths find nothing, as just after a light has moved, and would drag the flow's context with it.
static const float kDark = 0.01;
/// The flow learns this much from a direction even where the material explains it, or else a guide whose
/// share is small could never win it back.
static const float kLeastClaim = 0.3;
/// Where paths find no light, this pulls the share back towards a half, so that the material searches again.
static const float kShareDecay = 0.005;
/// How much the loss of the field's estimate of the light counts.
static const float kLightWeight = 0.5;

struct GuideTrainArguments
{
    PathGuide guide;
    TrainingStep step;
    CellGradients cellGradients;
    FlowTape tape;
    InputRows records;
    uint pathCount;
    /// Multiplies the gradient, to keep it within half precision.
    float lossScale;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void trainGuide(uint3 thread: SV_DispatchThreadID, uniform GuideTrainArguments args)
{
    let first = beginThread(thread);
    let guide = args.guide;
    let tape = args.tape.of(first);
    var counts = args.step.mask(first);
    uint rows[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let words = args.step.words(first + lane, 0);
        let start = words.x % args.pathCount * kGuidedPoints;
        let length = uint(args.records.get(start, uint(Record.Length)));
        rows[lane] = start + words.y % max(length, 1);
        counts[lane] *= float(length > 0);
    }
    let inputs = args.records.gather<kSurfaceInputs>(rows);
    FieldLayers layers;
    let outputs = guide.outputs(inputs, layers);
    var state = PathGuide.given(outputs);
    for (int lane = 0; lane < kLanes; lane++)
        PathGuide.setPlace(state, lane, float2(args.records.get(rows[lane], uint(Record.Azimuth)), args.records.get(rows[lane], uint(Record.Height))));
    for (uint layer = 0; layer < guide.flow.endLayer; layer++)
        FlowLayer.record<FLOW_SIZE>(guide.flow.siteOf(layer), state, tape);

    GuideOutputs slopes;
    float losses[kLanes], factors[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        let incident = args.records.get(rows[lane], uint(Record.Incident));
        let direct = args.records.get(rows[lane], uint(Record.Direct));
        let counted = select(isFiniteBits(incident + direct), counts[lane], 0.0);
        let expected = scatteredLight(outputs.at[kLightOutput][lane]);
        let weight = select(counted > 0, min(incident / (expected + kDark), kLargestWeight), 0.0);
        let excess = select(counted > 0, min((incident + direct - expected) / (expected + kDark), kLargestWeight), 0.0);
        let share = guidesShare(outputs.at[kShareOutput][lane]);
        let own = PathGuide.densityOf(state, lane);
        let materials = max(args.records.get(rows[lane], uint(Record.MaterialDensity)), 1e-12);
        let mixed = lerp(materials, own, share);
        losses[lane] = weight * log(materials / mixed);
        factors[lane] = -args.lossScale * weight * lerp(share * own / mixed, 1, kLeastClaim);
        let shareSlope = (share - kLeastShare) * (kMostShare - share) / (kMostShare - kLeastShare);
        let doubt = kShareDecay * counted * outputs.at[kShareOutput][lane];
        slopes.at[kShareOutput][lane] = args.lossScale * (doubt - weight * (own - materials) / mixed * shareSlope);
        // This slope is zero on average where the estimate is the mean, however noisy the records are.
        slopes.at[kLightOutput][lane] = -args.lossScale * kLightWeight * excess;
    }
    var gradient = guide.flow.backward<true>(state, factors, tape, args.step.gradients);
    markOverflow(gradient, 2 + kGuideContext, losses);
    [unroll]
    for (int i = 0; i < kGuideContext; i++)
        for (int lane = 0; lane < kLanes; lane++)
            slopes.at[i][lane] = clipped(gradient.point.at[2 + i][lane], kGradientLimit);
    let dFeatures = layers.backward<true>(guide.flow.weights, args.step.gradients, guide.offset, Tile<kGuideOutputs>.fromBatch(slopes)).toBatch();
    Encoding.learn(guide.grids, args.cellGradients, first, inputs, dFeatures);
    args.step.addLosses(losses);
}
