// The kernels of RadianceCache that make records. They run no network.

import recipes.radiance_records;
import tsnn.random;

struct PixelArguments
{
    Frame frame;
    RowRange range;
    /// A path ends in the cache when it has spread over this many times its first area.
    float spread;
    OpenPaths paths;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void tracePixels(uint3 thread: SV_DispatchThreadID, uniform PixelArguments args)
{
    let first = beginThread(thread);
    for (uint row = first; row < min(first + kLanes, args.range.count); row++)
    {
        Path path;
        let total = args.frame.trace(args.range.first + row, args.spread, path);
        args.paths.store(row, path.surface, total.gathered, total.factor);
    }
}

/// Up to this many points of a training path become records.
static const int kRecorded = 4;

struct TrainingArguments
{
    Frame frame;
    SceneBox box;
    /// Each thread's lane makes `kRecorded` records.
    uint pathCount;
    float spread;
    /// The share of the paths that run to their end, and so owe nothing to the cache.
    float unbiased;
    OutputRows inputs;
    OpenPaths paths;

    /// Starts a path where a camera ray hits the scene, or on a random triangle if the ray misses.
    Path begin(inout RandomStream random)
    {
        Path path = {};
        if (path.begin(frame.scene, frame.camera.eye.xyz, frame.camera.direction(random.units().xy)).goesOn)
            return path;
        let u = random.units();
        Hit hit = { random.words().x % frame.scene.triangleCount, 0.0, u.x + u.y > 1 ? 1 - u.xy : u.xy };
        path.surface = frame.scene.surface(hit, onCircle(2 * u.z - 1, u.w));
        path.firstArea = dot(frame.scene.bvh.edge(hit.triangle, 0), frame.scene.bvh.edge(hit.triangle, 0));
        return path;
    }

    /// Traces one path and writes up to `room` records, beginning at `first`. Returns how many it wrote.
    uint record(uint first, uint room, inout RandomStream random)
    {
        var path = begin(random);
        Bounce bounces[kRecorded];
        float3 reflectances[kRecorded];
        uint count = 0;
        bool goesOn = true;
        while (count < room && goesOn)
        {
            let material = path.surface.material;
            let values = box.inputs(path.surface.position, path.surface.outgoing, path.surface.normal, material);
            for (int i = 0; i < kSurfaceInputs; i++)
                inputs.set(first + count, i, values[i]);
            reflectances[count] = reflectanceOf(material);
            path.spread = 0;
            bounces[count] = path.bounce(frame.scene, random);
            goesOn = bounces[count++].goesOn;
        }
        Bounce tail = { float3(0), float3(0), false };
        if (goesOn)
            tail = path.follow(frame.scene, random.units().x <= unbiased ? kFar : spread, random);
        for (uint i = count; i-- > 0;)
        {
            tail.gathered = bounces[i].gathered + bounces[i].factor * tail.gathered;
            tail.factor *= bounces[i].factor;
            paths.store(first + i, path.surface, tail.gathered / reflectances[i], tail.factor / reflectances[i]);
        }
        return count;
    }
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void traceRecords(uint3 thread: SV_DispatchThreadID, uniform TrainingArguments args)
{
    let first = beginThread(thread);
    for (uint row = first; row < min(first + kLanes, args.pathCount); row++)
    {
        var random = args.frame.stream(row);
        for (uint filled = 0; filled < kRecorded;)
            filled += args.record(row * kRecorded + filled, kRecorded - filled, random);
    }
}

struct GivenArguments
{
    GivenRecords records;
    SceneBox box;
}

/// Turns a user's records into the field's inputs and targets.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void encodeRecords(uint3 thread: SV_DispatchThreadID, uniform GivenArguments args)
{
    let first = beginThread(thread);
    let records = args.records;
    for (uint row = first; row < min(first + kLanes, records.range.count); row++)
    {
        let values = records.inputs(args.box, row);
        let target = records.triple(records.radiance, 6, row) / reflectanceOf(records.material(row));
        for (int i = 0; i < kSurfaceInputs; i++)
            records.encoded.set(row, i, values[i]);
        for (int i = 0; i < 3; i++)
            records.result.set(row, i, target[i]);
    }
}
