// What passes through a flow, and the tables that say how its layers are wired.

__exported import tsnn.batch;
__exported import tsnn.flows.transform;

/// Points on their way through a flow. The context follows the coordinates, and never changes.
struct FlowState<let Size : int>
{
    Batch<Size> point;
    /// The log determinant of the forward map's Jacobian, over the steps passed so far.
    float logDet[kLanes];
}

/// The inputs of every transform, which the forward pass leaves for the backward pass.
struct FlowTape
{
    RWStructuredBuffer<float> values;
    /// Samples in the launch, masked ones included.
    uint stride;

    /// Signed, because an index that may wrap around stops a loop from becoming SIMD.
    int slot(uint transform, uint sample) { return int(transform * stride + sample); }
}

/// How a conditioner sees a value of the state.
enum View : uint
{
    Plain,
    /// A coordinate on a circle takes two slots.
    Cosine,
    Sine,
    /// Zero: this layer needs fewer slots than another.
    Unused,
}

/// An index into the state, with a `Domain` or a `View` above it.
struct Wire
{
    uint bits;

    property uint index { get { return bits & 0xff; } }
    property Domain domain { get { return Domain(bits >> 8); } }
    property View view { get { return View(bits >> 8); } }
}

/// The wires of one layer. Half of the coordinates, rounded down, stay; the others have a head.
struct LayerWiring
{
    StructuredBuffer<uint> table;
    uint start;
    uint kept;
    uint heads;
    /// The conditioner's inputs before their encoding: the kept coordinates and the context.
    uint slots;

    Wire keptWire(uint i) { return { table[start + i] }; }
    Wire headWire(uint head) { return { table[start + kept + head] }; }
    Wire slotWire(uint slot) { return { table[start + kept + heads + slot] }; }
}
