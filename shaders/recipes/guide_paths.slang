// The path tracer of a PathGuide.
//
// Threads run a network together, so their paths take their first steps together, and one that has ended waits
// for the others. Later steps use the same loop without the networks, since a second copy of the tracer would
// crowd the GPU's cache of instructions.

import recipes.film;
import recipes.guide_shape;
import tsnn.numerics;
import tsnn.rendering.open_paths;
import tsnn.sampling.sphere;

/// In a record, this share of the light from the next point is what the path found there. The rest is the
/// field's estimate, which has far less noise.
static const float kTraced = 0.3;
/// From its third point, a path that is expected to add under this share of its pixel may be ended.
static const float kWorthwhile = 0.1;
static const float kLeastSurvival = 0.2;
/// A material with a smaller alpha, and next to no diffuse lobe, draws better than any guide.
static const float kMirrorAlpha = 0.01;

enum Purpose : uint
{
    /// Paths run to their end, and go to the film.
    Image,
    /// Paths stop once they have spread, for a cache to finish.
    OpenImage,
    Records,
}

struct GuidedPath
{
    Path path;
    RandomStream random;
    Bounce total;
    /// The light that the field expects at the path's first point.
    float expected;
    uint records;
    /// Whether it takes part in the present step, and what that step has found so far.
    bool isActive, usesGuide;
    float share;
    /// The largest colour of the last step's factor.
    float albedo;
    float3 direct, direction;
}

float meanOf(float3 colour) { return (colour.x + colour.y + colour.z) / 3; }

struct GuidedArguments
{
    Frame frame;
    PathGuide guide;
    SceneBox box;
    float unit;
    /// A `Purpose`.
    uint purpose;
    RowRange range;
    float spread;
    Film film;
    OpenPaths paths;
    /// `kGuidedPoints` records for each path.
    RWStructuredBuffer<float> records;

    property bool makesRecords { get { return Purpose(purpose) == Purpose.Records; } }
    uint slot(uint row, uint point, Record column) { return (row * kGuidedPoints + point) * uint(Record.Columns) + uint(column); }

    void begin(uint row, out GuidedPath own)
    {
        own = {};
        own.random = frame.stream(range.first + row);
        if (row < range.count)
            own.total = frame.begin(makesRecords ? 0 : range.first + row, own.path, own.random);
    }

    [ForceInline]
    GuideOutputs outputsAt(uint first, uint point, __constref GuidedPath own[kLanes])
    {
        Batch<kSurfaceInputs> inputs = {};
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (!own[lane].isActive)
                continue;
            let surface = own[lane].path.surface;
            let values = box.inputs(surface.position, surface.outgoing, surface.normal, surface.material);
            inputs.setSample(lane, values);
            for (int i = 0; i < kSurfaceInputs && makesRecords; i++)
                records[slot(first + lane, point, Record(i))] = values[i];
        }
        FieldLayers layers;
        return guide.outputs(inputs, layers);
    }

    /// Draws the directions of the paths that use the guide. Returns its density of each path's direction.
    [ForceInline]
    float[kLanes] drawOrScore(__constref GuideOutputs outputs, inout GuidedPath own[kLanes])
    {
        var drawn = PathGuide.given(outputs);
        var scored = drawn;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let isScored = own[lane].isActive && !own[lane].usesGuide && any(own[lane].direction != 0);
            PathGuide.setPlace(scored, lane, isScored ? placeOf(own[lane].direction) : float2(0));
            PathGuide.setLatent(drawn, lane, own[lane].random.units().xy);
        }
        guide.flow.fromLatent(drawn, 0);
        guide.flow.toLatent(scored);
        float densities[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (own[lane].usesGuide)
                own[lane].direction = PathGuide.directionOf(drawn, lane);
            densities[lane] = own[lane].usesGuide ? PathGuide.densityOf(drawn, lane) : PathGuide.densityOf(scored, lane);
        }
        return densities;
    }

    /// The chance that a path goes on, by the light that the field expects it to add.
    float survivalAt(uint row, uint point, float lightOutput, inout GuidedPath own)
    {
        let light = scatteredLight(lightOutput);
        own.expected = point == 0 ? light : own.expected;
        if (makesRecords)
            records[slot(row, point, Record.Expected)] = light;
        if (makesRecords && point + 1 == kGuidedPoints)
            return 0;
        let worth = meanOf(own.total.factor) * light / (kWorthwhile * own.expected);
        return point < 2 || !isFiniteBits(worth) ? 1 : clamp(worth, kLeastSurvival, 1);
    }

    /// Plays Russian roulette, samples the lights, and lets the material draw if it is its turn.
    void prepare(float survival, float share, inout GuidedPath own)
    {
        let material = own.path.surface.material;
        let random = own.random.units();
        if (random.x > survival)
        {
            own.total.goesOn = own.isActive = false;
            return;
        }
        own.total.factor /= survival;
        own.direct = own.path.sampleLight(frame.scene, own.random);
        let isMirror = material.alpha < kMirrorAlpha && meanOf(material.diffuse) < 0.01;
        own.share = isMirror ? 0 : share;
        own.usesGuide = random.y < own.share;
        if (!own.usesGuide)
            own.direction = material.draw(own.path.surface.normal, own.path.surface.outgoing, own.random.units());
    }

    void advance(uint row, uint point, float guidesDensity, inout GuidedPath own)
    {
        let scattered = own.path.scattering(own.direction);
        let density = own.share > 0 ? lerp(scattered.w, guidesDensity, own.share) : scattered.w;
        let next = own.path.advance(frame.scene, own.direction, scattered, density);
        own.total.gathered += own.total.factor * (own.direct + next.gathered);
        own.total.factor *= next.factor;
        own.albedo = max(next.factor.x, max(next.factor.y, next.factor.z));
        own.total.goesOn = next.goesOn && any(own.total.factor > 0);
        if (!makesRecords)
            return;
        let place = any(own.direction != 0) ? placeOf(own.direction) : float2(0);
        records[slot(row, point, Record.Azimuth)] = place.x;
        records[slot(row, point, Record.Height)] = place.y;
        records[slot(row, point, Record.MaterialDensity)] = scattered.w;
        records[slot(row, point, Record.Direct)] = meanOf(own.direct) / unit;
        records[slot(row, point, Record.Incident)] = meanOf(next.gathered) / unit;
        records[slot(row, point, Record.Factor)] = meanOf(next.factor);
        records[slot(row, point + 1, Record.Expected)] = 0;
        own.records++;
    }

    /// Adds to each record the light from the points after it.
    void completeRecords(uint row, uint count)
    {
        var later = records[slot(row, count, Record.Expected)];
        for (uint point = count; point-- > 0;)
        {
            let incident = records[slot(row, point, Record.Incident)] + records[slot(row, point, Record.Factor)] * later;
            records[slot(row, point, Record.Incident)] = incident;
            later = lerp(records[slot(row, point, Record.Expected)], records[slot(row, point, Record.Direct)] + incident, kTraced);
        }
        records[slot(row, 0, Record.Length)] = float(count);
    }

    void finish(uint row, inout GuidedPath own)
    {
        if (makesRecords)
        {
            completeRecords(row, own.records);
            return;
        }
        if (Purpose(purpose) == Purpose.Image)
            film.add(row, own.total.gathered);
        else
            paths.store(row, own.path.surface, own.total.gathered, own.total.goesOn ? own.total.factor : float3(0));
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void traceGuided(uint3 thread: SV_DispatchThreadID, uniform GuidedArguments args)
{
    let first = beginThread(thread);
    GuidedPath paths[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        args.begin(first + lane, paths[lane]);

    [loop]
    for (uint point = 0; point < kMostBounces; point++)
    {
        let hasGuide = point < kGuidedPoints;
        bool isAnyActive = false;
        for (int lane = 0; lane < kLanes; lane++)
        {
            paths[lane].isActive = paths[lane].total.goesOn && !paths[lane].path.hasSpread(args.spread);
            isAnyActive = isAnyActive || paths[lane].isActive;
        }
        if (!(hasGuide ? anyAmongPartners(isAnyActive) : isAnyActive))
            break;

        GuideOutputs outputs = {};
        if (hasGuide)
            outputs = args.outputsAt(first, point, paths);
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (!paths[lane].isActive)
                continue;
            let survival = hasGuide ? args.survivalAt(first + lane, point, outputs.at[kLightOutput][lane], paths[lane]) : min(paths[lane].albedo, 0.99);
            let logit = outputs.at[kShareOutput][lane];
            args.prepare(survival, hasGuide && isFiniteBits(logit) ? guidesShare(logit) : 0, paths[lane]);
        }
        float densities[kLanes] = {};
        if (hasGuide)
            densities = args.drawOrScore(outputs, paths);
        for (int lane = 0; lane < kLanes; lane++)
            if (paths[lane].isActive)
                args.advance(first + lane, point, densities[lane], paths[lane]);
    }
    for (int lane = 0; lane < kLanes && first + lane < args.range.count; lane++)
        args.finish(first + lane, paths[lane]);
}
