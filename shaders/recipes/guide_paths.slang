// The path tracer of a PathGuide.
//
// A network needs every thread of a group, so all the paths take their first steps together, and one
// that has ended waits for the others.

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
    bool isGuided, usesGuide;
    float share;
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

    /// Plays Russian roulette, samples the lights, and lets the material draw if it is its turn.
    void prepare(uint row, uint point, float shareOutput, float lightOutput, inout GuidedPath own)
    {
        let light = scatteredLight(lightOutput);
        let material = own.path.surface.material;
        let random = own.random.units();
        own.expected = point == 0 ? light : own.expected;
        let worth = meanOf(own.total.factor) * light / (kWorthwhile * own.expected);
        let survival = point < 2 || !isFiniteBits(worth) ? 1 : clamp(worth, kLeastSurvival, 1);
        if (makesRecords)
            records[slot(row, point, Record.Expected)] = light;
        if (random.x > survival || (makesRecords && point + 1 == kGuidedPoints))
        {
            own.total.goesOn = own.isGuided = false;
            return;
        }
        own.total.factor /= survival;
        own.direct = own.path.sampleLight(frame.scene, own.random);
        let isMirror = material.alpha < kMirrorAlpha && meanOf(material.diffuse) < 0.01;
        own.share = isMirror || !isFiniteBits(shareOutput) ? 0 : guidesShare(shareOutput);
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
        Bounce rest = { float3(0), float3(0), false };
        if (own.total.goesOn)
            rest = own.path.follow(frame.scene, spread, own.random);
        let gathered = own.total.gathered + own.total.factor * rest.gathered;
        if (Purpose(purpose) == Purpose.Image)
            film.add(row, gathered);
        else
            paths.store(row, own.path.surface, gathered, own.total.factor * rest.factor);
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void traceGuided(uint3 thread: SV_DispatchThreadID, uniform GuidedArguments args)
{
    let first = beginThread(thread);
    let guide = args.guide;
    GuidedPath paths[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        args.begin(first + lane, paths[lane]);

    [loop]
    for (uint point = 0; point < kGuidedPoints; point++)
    {
        Batch<kSurfaceInputs> inputs = {};
        bool isAnyGuided = false;
        for (int lane = 0; lane < kLanes; lane++)
        {
            paths[lane].isGuided = paths[lane].total.goesOn && !paths[lane].path.hasSpread(args.spread);
            if (!paths[lane].isGuided)
                continue;
            isAnyGuided = true;
            let surface = paths[lane].path.surface;
            let values = args.box.inputs(surface.position, surface.outgoing, surface.normal, surface.material);
            inputs.setSample(lane, values);
            for (int i = 0; i < kSurfaceInputs && args.makesRecords; i++)
                args.records[args.slot(first + lane, point, Record(i))] = values[i];
        }
        if (kGroupThreads == 1 && !isAnyGuided)
            break;
        FieldLayers layers;
        let outputs = guide.outputs(inputs, layers);

        var drawn = PathGuide.given(outputs);
        var scored = drawn;
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (paths[lane].isGuided)
                args.prepare(first + lane, point, outputs.at[kShareOutput][lane], outputs.at[kLightOutput][lane], paths[lane]);
            let isScored = paths[lane].isGuided && !paths[lane].usesGuide && any(paths[lane].direction != 0);
            PathGuide.setPlace(scored, lane, isScored ? placeOf(paths[lane].direction) : float2(0));
            PathGuide.setLatent(drawn, lane, paths[lane].random.units().xy);
        }
        guide.flow.fromLatent(drawn, 0);
        guide.flow.toLatent(scored);
        for (int lane = 0; lane < kLanes; lane++)
        {
            if (!paths[lane].isGuided)
                continue;
            let usesGuide = paths[lane].usesGuide;
            if (usesGuide)
                paths[lane].direction = PathGuide.directionOf(drawn, lane);
            args.advance(first + lane, point, usesGuide ? PathGuide.densityOf(drawn, lane) : PathGuide.densityOf(scored, lane), paths[lane]);
        }
    }
    for (int lane = 0; lane < kLanes && first + lane < args.range.count; lane++)
        args.finish(first + lane, paths[lane]);
}
