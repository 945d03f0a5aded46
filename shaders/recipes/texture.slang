// The entry points that read a NeuralTexture's packed bits.

import recipes.texture_shape;
import tsnn.rows;

struct Query
{
    Decoder decoder;
    /// The first channel wanted. `result` says how many.
    uint firstChannel;
    RowRange range;
    OutputRows result;
    /// For `filter`: the places, and a level of detail for each, unless one serves all.
    InputRows uv, lods;

    void store(uint row, int channel, float value) { result.set(row, uint(channel) - firstChannel, value); }
}

struct DecodeArguments
{
    Query query;
    uint mip;
    uint2 size;
    /// The row of texels that the result starts with.
    uint firstRow;
}

/// Rows of a mip. The range counts blocks.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void decode(uint3 thread: SV_DispatchThreadID, uniform DecodeArguments args)
{
    let first = beginThread(thread);
    let query = args.query;
    let indices = query.range.rowsFrom(first);
    let across = (args.size.x + 1) / 2;
    Blocks blocks;
    for (int lane = 0; lane < kLanes; lane++)
    {
        blocks.mips[lane] = args.mip;
        blocks.columns[lane] = (query.range.first + indices[lane]) % across;
        blocks.rows[lane] = (query.range.first + indices[lane]) / across;
    }
    let outputs = query.decoder.decode(blocks);
    for (int lane = 0; lane < kLanes && first + lane < query.range.count; lane++)
    {
        [unroll]
        for (int texel = 0; texel < 4; texel++)
        {
            let x = 2 * blocks.columns[lane] + texel % 2;
            let y = 2 * blocks.rows[lane] + texel / 2;
            [unroll]
            for (int i = 0; i < kChannels; i++)
                if (x < args.size.x && y < args.size.y)
                {
                    let value = query.decoder.value(outputs.at[texel * kChannels + i][lane], i, args.mip, args.size, uint2(x, y));
                    query.store((y - args.firstRow) * args.size.x + x, i, value);
                }
        }
    }
}

struct FilterArguments
{
    Query query;
    float lod;
    /// Of mip 0.
    uint2 size;
    uint mips;
    uint wraps;
    /// 1 for the nearest texel, 4 for bilinear filtering, 8 for trilinear.
    uint taps;

    uint2 mipSize(uint mip) { return max(size >> mip, 1); }

    /// The texel of one tap along an axis, and its weight.
    uint along(float coordinate, uint side, uint upper, inout float weight)
    {
        let inside = wraps != 0 ? coordinate - floor(coordinate) : clamp(coordinate, 0, 1);
        let position = inside * float(side) - (taps > 1 ? 0.5 : 0.0);
        let fraction = position - floor(position);
        if (taps > 1)
            weight *= upper != 0 ? fraction : 1 - fraction;
        let texel = int(floor(position)) + int(upper);
        return wraps != 0 ? uint(texel + int(side)) % side : uint(clamp(texel, 0, int(side) - 1));
    }
}

/// Filtered values at given places.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void filter(uint3 thread: SV_DispatchThreadID, uniform FilterArguments args)
{
    let first = beginThread(thread);
    let query = args.query;
    let rows = query.range.rowsFrom(first);
    Batch<kChannels> sums = {};
    [loop]
    for (uint tap = 0; tap < args.taps; tap++)
    {
        Blocks blocks;
        uint2 texels[kLanes];
        float weights[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let given = query.lods.columns > 0 ? query.lods.get(rows[lane], 0) : args.lod;
            let lod = given > 0 ? min(given, float(args.mips - 1)) : 0;
            let mip = min(args.taps == 8 ? uint(lod) + tap / 4 : uint(lod + 0.5), args.mips - 1);
            float weight = args.taps < 8 ? 1 : tap < 4 ? 1 - frac(lod) : frac(lod);
            let x = args.along(query.uv.get(rows[lane], 0), args.mipSize(mip).x, tap % 2, weight);
            let y = args.along(query.uv.get(rows[lane], 1), args.mipSize(mip).y, tap / 2 % 2, weight);
            blocks.mips[lane] = mip;
            blocks.columns[lane] = x / 2;
            blocks.rows[lane] = y / 2;
            texels[lane] = uint2(x, y);
            weights[lane] = weight;
        }
        let outputs = query.decoder.decode(blocks);
        [unroll]
        for (int i = 0; i < kChannels; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                float output = 0;
                [unroll]
                for (int texel = 0; texel < 4; texel++)
                    output = select(texels[lane].y % 2 * 2 + texels[lane].x % 2 == texel, outputs.at[texel * kChannels + i][lane], output);
                let mip = blocks.mips[lane];
                sums.at[i][lane] += weights[lane] * query.decoder.value(output, i, mip, args.mipSize(mip), texels[lane]);
            }
    }
    for (int lane = 0; lane < kLanes && first + lane < query.range.count; lane++)
    {
        [unroll]
        for (int i = 0; i < kChannels; i++)
            query.store(first + lane, i, sums.at[i][lane]);
    }
}
