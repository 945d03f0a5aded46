// A scene's textures. The host writes them as words (render/_maps.py).

import tsnn.nn.activations;
import tsnn.textures.corrections;

static const int kMostChannels = 16;
/// The most inputs of any layer of a compressed texture that is decoded here.
static const int kWidestDecoder = 128;

enum Wrap : uint
{
    Repeat,
    Clamp,
    Mirror,
}

float linearOf(float srgb) { return srgb <= 0.04045 ? srgb / 12.92 : pow((srgb + 0.055) / 1.055, 2.4); }

int wrapped(int texel, int side, Wrap wrap)
{
    if (wrap == Wrap.Clamp)
        return clamp(texel, 0, side - 1);
    let period = wrap == Wrap.Mirror ? 2 * side : side;
    // Vulkan leaves the remainder of a negative number undefined.
    let inside = texel < 0 ? period - 1 - (-1 - texel) % period : texel % period;
    return inside < side ? inside : period - 1 - inside;
}

/// One use of a texture: up to three of its channels, from `channel` on.
struct SurfaceMap
{
    /// Where its texels begin, with a byte for each of four channels. It is zero for channels of the
    /// material's compressed texture.
    uint first;
    int width, height;
    uint channel;
    uint flags;
    /// They take (u, v, 1) to the texture's own coordinates.
    float3 across, down;

    static This at(StructuredBuffer<uint> words, uint at)
    {
        return { words[at], int(words[at + 1]), int(words[at + 2]), words[at + 3], words[at + 4],
                 asfloat(uint3(words[at + 5], words[at + 6], words[at + 7])),
                 asfloat(uint3(words[at + 8], words[at + 9], words[at + 10])) };
    }

    property bool isSrgb { get { return (flags & 16) != 0; } }
    property bool isNearest { get { return (flags & 32) != 0; } }
    property bool isGrey { get { return (flags & 64) != 0; } }
    /// Whether its values run the other way: gloss for roughness, or a normal map's green for DirectX.
    property bool isFlipped { get { return (flags & 128) != 0; } }

    float3 finished(float3 values)
    {
        values = isGrey ? values.xxx : values;
        values = !isFlipped ? values : isGrey ? 1 - values : float3(values.x, 1 - values.y, values.z);
        return isSrgb ? float3(linearOf(values.x), linearOf(values.y), linearOf(values.z)) : values;
    }

    /// The bilinear mean of an image's texels, taken in linear light.
    float3 sample(StructuredBuffer<uint> words, float2 uv)
    {
        let own = float2(dot(across, float3(uv, 1)), dot(down, float3(uv, 1)));
        let place = clamp(own * float2(float(width), float(height)), -1e9, 1e9) - (isNearest ? 0.0 : 0.5);
        let fraction = place - floor(place);
        float3 sum = 0;
        [loop]
        for (int corner = 0; corner < (isNearest ? 1 : 4); corner++)
        {
            let x = wrapped(int(floor(place.x)) + corner % 2, width, Wrap(flags & 3));
            let y = wrapped(int(floor(place.y)) + corner / 2, height, Wrap(flags >> 2 & 3));
            let word = words[first + y * width + x] >> 8 * channel;
            let weight = (corner % 2 == 1 ? fraction.x : 1 - fraction.x) * (corner / 2 == 1 ? fraction.y : 1 - fraction.y);
            sum += (isNearest ? 1 : weight) * finished(float3(uint3(word, word >> 8, word >> 16) & 255) / 255);
        }
        return sum;
    }
}

/// Mip 0 of a NeuralTexture, decoded by one thread. Its shape is data, so that any number of them can
/// share a kernel. textures/decoder.slang describes the network's inputs and outputs.
///
/// Its words are the fields below, then the grids, each channel's map, and the layers. A layer is its
/// numbers of inputs and outputs, its biases, and a row of weights for each input.
struct CompressedTexture
{
    StructuredBuffer<uint> words;
    uint at;

    property uint2 size { get { return uint2(words[at], words[at + 1]); } }
    property uint channels { get { return words[at + 2]; } }
    property bool wraps { get { return words[at + 3] != 0; } }
    property uint fine { get { return words[at + 4]; } }
    property uint coarse { get { return words[at + 5]; } }
    property uint grids { get { return words[at + 6]; } }
    property uint layers { get { return words[at + 7]; } }
    /// Where the packed features begin, and the corrections. That is zero if it has none.
    property uint features { get { return at + words[at + 8]; } }
    property uint corrections { get { return words[at + 9] == 0 ? 0 : at + words[at + 9]; } }

    FeatureGrid grid(uint level)
    {
        let i = at + 10 + 7 * level;
        return { words[i], words[i + 1], words[i + 2], words[i + 3], words[i + 4], words[i + 5], words[i + 6] };
    }

    uint channelAt(uint channel) { return at + 10 + 7 * grids + 5 * channel; }

    void writeInputs(uint2 block, inout float inputs[kWidestDecoder])
    {
        PackedFeatures packed = { words, features };
        for (int i = 0; i < kWidestDecoder; i++)
            inputs[i] = 0;
        inputs[0] = float(block.x & 1) - 0.5;
        inputs[1] = float(block.y & 1) - 0.5;
        for (uint level = 0; level < grids; level++)
        {
            let own = grid(level);
            let footprint = Footprint.of(own, level, block.x, block.y);
            var corners = CornerReader.of(own, footprint);
            for (uint i = 0; i < own.features; i++)
            {
                let values = corners.next(packed, own, i);
                for (uint corner = 0; corner < 4; corner++)
                {
                    if (level == 0)
                        inputs[4 + 4 * i + corner] = values[corner];
                    else
                        inputs[4 + 4 * fine + (level - 1) * coarse + i] += footprint.weights[corner] * values[corner];
                }
            }
        }
    }

    /// The channels of one texel. `jitter`, from 0 to 1, picks it with its bilinear weight as the chance.
    void decode(float2 uv, float2 jitter, inout float values[kMostChannels])
    {
        let place = int2(floor(clamp(uv * float2(size), -1e9, 1e9) + jitter - 0.5));
        let wrap = wraps ? Wrap.Repeat : Wrap.Clamp;
        let texel = uint2(wrapped(place.x, int(size.x), wrap), wrapped(place.y, int(size.y), wrap));
        float inputs[kWidestDecoder], sums[kWidestDecoder];
        writeInputs(texel / 2, inputs);
        var row = int(channelAt(channels));
        for (uint layer = 0; layer < layers; layer++)
        {
            let count = int(words[row]);
            let outputs = int(words[row + 1]);
            // Of the last layer, only this texel's outputs are needed.
            let wanted = layer + 1 < layers ? outputs : int(channels);
            let skipped = layer + 1 < layers ? 0 : wanted * int(texel.y % 2 * 2 + texel.x % 2);
            row += 2;
            for (int j = 0; j < wanted; j++)
                sums[j] = asfloat(words[row + skipped + j]);
            for (int i = 0; i < count; i++)
                for (int j = 0; j < wanted; j++)
                    sums[j] += inputs[i] * asfloat(words[row + (i + 1) * outputs + skipped + j]);
            for (int j = 0; j < wanted; j++)
                inputs[j] = SiLU.apply(sums[j]);
            row += (count + 1) * outputs;
        }
        Corrections corrected = { { words, features }, corrections - features };
        for (uint i = 0; i < channels; i++)
        {
            let map = asfloat(uint4(words[channelAt(i)], words[channelAt(i) + 1], words[channelAt(i) + 2], words[channelAt(i) + 3]));
            values[i] = clamp(map.x + map.y * sums[i], map.z, map.w);
            if (corrections != 0)
                values[i] = clamp(corrected.apply(values[i], map.y < 0, i, size, texel), map.z, map.w);
        }
    }
}
