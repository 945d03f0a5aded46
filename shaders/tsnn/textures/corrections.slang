// Bits stored for single texels, which correct what a texture's network gets wrong.
//
// Each channel of each mip is cut into tiles. All the texels of a tile have codes of one width,
// which is zero where the network is good enough.

__exported import tsnn.textures.pyramid;

static const uint kTileSide = 16;

/// A tile's kind says what its codes mean. An outright code is the value itself, and an exact one
/// restores the integer of an 8-bit or 16-bit source. From kFirstStep on, a code adds a multiple of a
/// step to the network's value, and the step halves every 32 kinds.
static const uint kOutright = 0, kExact8Bits = 1, kExact16Bits = 2, kFirstStep = 3;
/// The step of an exact tile, in levels of the source.
static const float kExactStep = 0.875;

/// The corrections follow the features, from the next whole word. First comes a word for each channel
/// of each mip, which says where its tiles are, or is zero if it has none. A tile is two words. The
/// first is the word where its codes start. The second has their width (5 bits), the tile's kind (11
/// bits) and the bit where the codes start.
struct Corrections
{
    PackedFeatures packed;
    uint first;

    static Corrections after(PackedFeatures packed, FeatureGrid finest)
    {
        let end = finest.firstBit + finest.width * finest.height * (finest.features * finest.bits + finest.wider);
        return { packed, (end + 31) / 32 };
    }

    /// As `apply`. A channel that `isMirrored` has the corrections of the one that it mirrors.
    float apply(float value, bool isMirrored, uint layer, uint2 size, uint2 texel)
    {
        let corrected = apply(isMirrored ? 1 - value : value, layer, size, texel);
        return isMirrored ? 1 - corrected : corrected;
    }

    /// `value` is on a scale where the map lies between 0 and 1. `layer` is mip * channels + channel,
    /// and `size` is the mip's.
    float apply(float value, uint layer, uint2 size, uint2 texel)
    {
        let tiles = packed.word(first + layer);
        if (tiles == 0)
            return value;
        let tile = texel / kTileSide;
        let at = first + tiles + 2 * (tile.y * ((size.x + kTileSide - 1) / kTileSide) + tile.x);
        let record = packed.word(at + 1);
        let bits = record & 31;
        if (bits == 0)
            return value;
        let index = texel.y % kTileSide * min(size.x - tile.x * kTileSide, kTileSide) + texel.x % kTileSide;
        let top = (1u << bits) - 1;
        let code = float(packed.window(first + packed.word(at), (record >> 16) + index * bits) & top);
        let kind = record >> 5 & 0x7ff;
        if (kind == kOutright)
            return code / float(top);
        let steps = code - 0.5 * float(top);
        if (kind >= kFirstStep)
            return value + steps * 2 * exp2(float(kind - kFirstStep) / -32);
        let levels = kind == kExact8Bits ? 255.0 : 65535.0;
        return floor(value * levels + steps * kExactStep + 0.5) / levels;
    }
}
