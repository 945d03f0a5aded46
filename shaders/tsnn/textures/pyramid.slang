// A texture's features: a pyramid of grids, each half as fine as the one before.
//
// Grid m has a vertex at the corners of every 2x2 block of mip m. A block is decoded from its own
// four corners, side by side, and from the next coarser grids, interpolated at its centre. One
// pyramid thus serves all the mips.

struct FeatureGrid
{
    /// The number of vertices across and down.
    uint width, height;
    /// Vertices are numbered from the coarsest grid on.
    uint firstVertex;
    /// Where the grid starts in the packed bits.
    uint firstBit;
    uint features;
    /// Each feature has `bits` bits, and the first `wider` have one more.
    uint bits, wider;

    /// The largest code of a feature. Code c stands for 2 c / top - 1.
    uint top(uint feature) { return (1u << (bits + uint(feature < wider))) - 1; }
}

/// The four vertices around a block's centre, with their bilinear weights.
struct Footprint
{
    uint vertices[4];
    float weights[4];

    /// The footprint in the grid that is `coarser` levels above the block's own.
    [ForceInline]
    static Footprint of(FeatureGrid grid, uint coarser, uint column, uint row)
    {
        let mask = (1u << coarser) - 1;
        let across = (float(int(column & mask)) + 0.5) / float(mask + 1);
        let down = (float(int(row & mask)) + 0.5) / float(mask + 1);
        Footprint footprint;
        [ForceUnroll]
        for (int corner = 0; corner < 4; corner++)
        {
            // A grid that does not wrap around has a last column and row of its own.
            let x = (column >> coarser) + corner % 2;
            let y = (row >> coarser) + corner / 2;
            footprint.vertices[corner] = y * uint(y < grid.height) * grid.width + x * uint(x < grid.width);
            footprint.weights[corner] = (corner % 2 == 1 ? across : 1 - across) * (corner / 2 == 1 ? down : 1 - down);
        }
        return footprint;
    }
}

struct PackedFeatures
{
    /// The features' codes, packed from the lowest bit up, with a spare word at the end.
    StructuredBuffer<uint> words;
    /// Where they begin in that buffer.
    uint start;

    uint word(uint index) { return words[start + index]; }

    /// The 32 bits that start `bit` bits after the start of a word.
    uint window(uint first, uint bit) { return word(first + bit / 32) >> bit % 32 | word(first + bit / 32 + 1) << 1 << 31 - bit % 32; }
}

/// Reads the features of a footprint's four vertices, one feature after another.
struct CornerReader
{
    /// Where each vertex's latest 32 bits were read from. The `unread` bits of those are at the bottom of `windows`.
    uint4 places, windows;
    uint unread;

    [ForceInline]
    static CornerReader of(FeatureGrid grid, Footprint footprint)
    {
        let vertices = uint4(footprint.vertices[0], footprint.vertices[1], footprint.vertices[2], footprint.vertices[3]);
        return { grid.firstBit + vertices * (grid.features * grid.bits + grid.wider), uint4(0), 0 };
    }

    /// Call it for each feature in order. It gives zeros once the grid has no more.
    [mutating]
    [ForceInline]
    float4 next(PackedFeatures packed, FeatureGrid grid, uint feature)
    {
        if (feature >= grid.features)
            return float4(0);
        let bits = grid.bits + uint(feature < grid.wider);
        // A feature has at most 8 bits, so one window holds the first four.
        if (feature == 0 || (feature >= 4 && unread < bits))
        {
            places += feature == 0 ? 0 : 32 - unread;
            windows = uint4(packed.window(0, places.x), packed.window(0, places.y), packed.window(0, places.z), packed.window(0, places.w));
            unread = 32;
        }
        let codes = windows & grid.top(feature);
        windows >>= bits;
        unread -= bits;
        return float4(int4(codes)) * (2 / float(grid.top(feature))) - 1;
    }
}
