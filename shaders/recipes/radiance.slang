// The kernels that ask a RadianceCache. The FIELD_* macros give its shape, and field.slang trains it.

import recipes.film;
import recipes.radiance_records;
import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
import tsnn.nn.field;

struct Cache
{
    FieldWeights weights;
    SceneBox box;
    /// The radiance that an output of 1 stands for.
    float unit;

    Batch<3> outputs(__constref Batch<kSurfaceInputs> inputs)
    {
        Field<kSurfaceInputs, FIELD_FEATURES, 3, FIELD_ENCODING, FIELD_LAYERS, FIELD_OUTPUT_ACTIVATION> field;
        return field.forward(weights, inputs);
    }

    float3 radiance(__constref Batch<3> outputs, int lane, Material material)
    {
        let output = float3(outputs.at[0][lane], outputs.at[1][lane], outputs.at[2][lane]);
        return max(output, 0) * unit * reflectanceOf(material);
    }
}

struct CloseArguments
{
    Cache cache;
    OpenPaths paths;
    Film film;
}

/// Finishes each open path with the cache's radiance at its end. The results are the pixels of an image, or
/// the targets for training.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void closePaths(uint3 thread: SV_DispatchThreadID, uniform CloseArguments args)
{
    let first = beginThread(thread);
    let rows = args.film.range.rowsFrom(first);
    Batch<kSurfaceInputs> inputs;
    for (int lane = 0; lane < kLanes; lane++)
    {
        let row = rows[lane];
        inputs.setSample(lane, args.cache.box.inputs(args.paths.position(row), args.paths.outgoing(row), args.paths.normal(row), args.paths.material(row)));
    }
    let outputs = args.cache.outputs(inputs);
    for (int lane = 0; lane < kLanes && first + lane < args.film.range.count; lane++)
    {
        let row = first + lane;
        let cached = args.cache.radiance(outputs, lane, args.paths.material(row));
        args.film.add(row, args.paths.gathered(row) + args.paths.factor(row) * cached);
    }
}

struct QueryArguments
{
    Cache cache;
    GivenRecords records;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void query(uint3 thread: SV_DispatchThreadID, uniform QueryArguments args)
{
    let first = beginThread(thread);
    let rows = args.records.range.rowsFrom(first);
    Batch<kSurfaceInputs> inputs;
    for (int lane = 0; lane < kLanes; lane++)
        inputs.setSample(lane, args.records.inputs(args.cache.box, rows[lane]));
    let outputs = args.cache.outputs(inputs);
    for (int lane = 0; lane < kLanes && first + lane < args.records.range.count; lane++)
    {
        let radiance = args.cache.radiance(outputs, lane, args.records.material(first + lane));
        for (int i = 0; i < 3; i++)
            args.records.result.set(first + lane, i, radiance[i]);
    }
}
