// What passes through a flow, and the table that lists its layers.

__exported import tsnn.backend;
__exported import tsnn.flows.transform;

/// Coordinates stay within this, so that their squares are finite.
static const float kCoordinateLimit = 1e15;
/// In training, one sample's gradient at a map's parameter is clipped to this, so that the products
/// after it stay within half precision.
static const float kGradientLimit = 1000;

/// Points on their way through a flow. The context follows the coordinates.
struct FlowState<let Size : int>
{
    Batch<Size> point;
    /// The log determinant of the forward map's Jacobian, over the layers passed so far.
    float logDet[kLanes];
    /// In training, a random word that spreads a point mass over its gap. Otherwise zero.
    uint spread[kLanes];

    /// A state with a log determinant of zero. The caller must set its point.
    static This begin()
    {
        This state;
        for (int lane = 0; lane < kLanes; lane++)
        {
            state.logDet[lane] = 0;
            state.spread[lane] = 0;
        }
        return state;
    }
}

/// The inputs of every map, which the forward pass leaves for the backward pass.
struct FlowTape
{
    RWStructuredBuffer<float> values;
    /// Samples in the launch, masked ones included.
    uint stride;
    /// The thread's first sample.
    uint first;

    This of(uint firstSample) { return { values, stride, firstSample }; }

    /// Signed, because an index that may wrap around stops a loop from becoming SIMD.
    int slot(uint entry) { return int(entry * stride + first); }

    [ForceInline]
    void write(uint entry, float column[kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
            values[slot(entry) + lane] = column[lane];
    }

    [ForceInline]
    float[kLanes] read(uint entry)
    {
        float column[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            column[lane] = values[slot(entry) + lane];
        return column;
    }
}

/// How a network sees a value of the state.
enum View : uint
{
    Plain,
    /// A coordinate on a circle takes two slots.
    Cosine,
    Sine,
    /// The network reads zero in place of the value.
    Hidden,
}

/// An index into the state, with what a layer needs to know of that value.
struct Wire
{
    uint bits;

    property uint index { get { return bits & 0xff; } }
    property Domain domain { get { return Domain(bits >> 8 & 3); } }
    property View view { get { return View(bits >> 10 & 3); } }
    /// Which of the layer's maps the coordinate has.
    property uint map { get { return bits >> 12; } }
}

/// One row of a flow's table: where a layer finds its weights and its coordinates. The host writes
/// the table (flows/_layers.py), so no kernel knows how the coordinates are split.
///
/// A layer changes the coordinates of its *heads*, and reads the values in its *slots*.
struct Site
{
    static const uint kHeaderWords = 8;

    Weights weights;
    StructuredBuffer<uint> table;
    uint layer;
    /// Where its wires begin in `table`.
    uint headWires, slotWires;

    /// Which of the kernel's kinds of bijection this layer is.
    uint kind;
    uint heads, slots;
    /// Where the weights of its network begin, and those of its heads.
    uint trunkOffset, headOffset;
    /// The weights to prefetch for the next layer.
    uint nextOffset, nextCount;
    uint firstOnTape;

    static This read(Weights weights, StructuredBuffer<uint> table, uint layer, uint rowWords, uint dims)
    {
        let at = layer * rowWords;
        return { weights, table, layer, at + kHeaderWords, at + kHeaderWords + dims,
                 table[at], table[at + 1], table[at + 2], table[at + 3], table[at + 4], table[at + 5],
                 table[at + 6], table[at + 7] };
    }

    Wire headWire(uint head) { return { table[headWires + head] }; }
    Wire slotWire(uint slot) { return { table[slotWires + slot] }; }
    /// A prior's row has numbers in place of wires.
    float constant(uint index) { return asfloat(table[headWires + index]); }
}
