#include "export/per_thread.slang"
#include "recipes/texture_shape.slang"

/// A NeuralTexture, read from its packed bits. Values are as the source stored them.
public struct EXPORT_TYPE
{
    public static const int kChannels = TEXTURE_CHANNELS;
    public static const uint kWidth = EXPORT_WIDTH;
    public static const uint kHeight = EXPORT_HEIGHT;
    public static const uint kMips = EXPORT_MIPS;
    /// Whether texels past an edge wrap around. Otherwise they repeat the edge.
    public static const bool kWraps = EXPORT_WRAPS;

    public StructuredBuffer<float4> weights;
    public StructuredBuffer<FeatureGrid> grids;
    public StructuredBuffer<uint> features;
    public StructuredBuffer<ChannelMap> channels;
    HALVES_BUFFER

    public static uint2 mipSize(uint mip) { return max(uint2(kWidth, kHeight) >> min(mip, kMips - 1), 1); }

    /// One texel, by its column and its row from the top. It runs the network once.
    public float[kChannels] load(int2 texel, uint mip = 0)
    {
        mip = min(mip, kMips - 1);
        let place = inside(texel, mip);
        float values[kChannels] = {};
        addTexel(values, decodeBlock(place / 2, mip), mip, place, 1);
        return values;
    }

    /// The texel nearest to `uv`, which is 0 at the top left and 1 at the bottom right.
    public float[kChannels] sampleNearest(float2 uv, float lod = 0)
    {
        let mip = uint(validLod(lod) + 0.5);
        return load(int2(floor(inTexels(uv, mip))), mip);
    }

    /// Bilinear filtering, or trilinear if `lod` has a fraction. It runs the network once for each
    /// 2x2 block that the taps touch.
    public float[kChannels] sample(float2 uv, float lod = 0)
    {
        lod = validLod(lod);
        float sums[kChannels] = {};
        [loop]
        for (uint mip = uint(lod); mip <= uint(ceil(lod)); mip++)
            addBilinear(sums, uv, mip, 1 - abs(lod - float(mip)));
        return sums;
    }

    internal static float validLod(float lod) { return lod > 0 ? min(lod, float(kMips - 1)) : 0; }

    internal static float2 inTexels(float2 uv, uint mip) { return (kWraps ? uv - floor(uv) : saturate(uv)) * float2(mipSize(mip)); }

    internal static uint2 inside(int2 texel, uint mip)
    {
        let size = mipSize(mip);
        if (!kWraps)
            return min(uint2(max(texel, 0)), size - 1);
        return uint2(wrapped(texel.x, size.x), wrapped(texel.y, size.y));
    }

    /// Targets disagree about the remainder of a negative number.
    internal static uint wrapped(int index, uint size) { return index < 0 ? size - 1 - uint(~index) % size : uint(index) % size; }

    internal Decoder decoder() { return { OWN_WEIGHTS, grids, { features, 0 }, channels }; }

    internal Batch<kOutputs> decodeBlock(uint2 block, uint mip) { return decoder().decode({ { mip }, { block.x }, { block.y } }); }

    internal void addTexel(inout float sums[kChannels], Batch<kOutputs> block, uint mip, uint2 texel, float weight)
    {
        // Constant indices keep the block in registers.
        [ForceUnroll]
        for (int i = 0; i < kChannels; i++)
        {
            let upper = texel.x % 2 == 0 ? block.at[i][0] : block.at[kChannels + i][0];
            let lower = texel.x % 2 == 0 ? block.at[2 * kChannels + i][0] : block.at[3 * kChannels + i][0];
            sums[i] += weight * decoder().value(texel.y % 2 == 0 ? upper : lower, i, mip, mipSize(mip), texel);
        }
    }

    internal void addBilinear(inout float sums[kChannels], float2 uv, uint mip, float weight)
    {
        let position = inTexels(uv, mip) - 0.5;
        let lower = inside(int2(floor(position)), mip);
        let upper = inside(int2(floor(position)) + 1, mip);
        // Taps that share a block come one after the other.
        let downFirst = lower.x / 2 != upper.x / 2;
        var block = uint2(~0u);
        Batch<kOutputs> decoded = {};
        [loop]
        for (uint tap = 0; tap < 4; tap++)
        {
            // No `select` of vectors: by default Slang emits it in a form that DXC refuses.
            let corner = downFirst ? uint2(tap / 2, tap % 2) : uint2(tap % 2, tap / 2);
            let texel = corner * upper + (1 - corner) * lower;
            if (any(texel / 2 != block))
            {
                block = texel / 2;
                decoded = decodeBlock(block, mip);
            }
            let shares = lerp(1 - frac(position), frac(position), float2(corner));
            addTexel(sums, decoded, mip, texel, weight * shares.x * shares.y);
        }
    }
}
