// Rays against triangles, through a bounding volume hierarchy.

static const uint kMiss = 0xffffffffu;
static const int kDeepest = 64;

struct Hit
{
    uint triangle;
    float distance;
    /// The barycentric weights of the triangle's second and third corners.
    float2 place;
}

/// Says where a triangle that is marked as having holes is solid. It is passed by value: by reference, SPIR-V
/// would keep its buffers in variables, which NVIDIA's driver reads wrongly.
interface IHoles
{
    bool isSolid(uint triangle, uint material, float2 place, float3 direction);
}

struct Bvh
{
    /// Four elements for each node: the lowest and the highest corner of each child's box. For a leaf,
    /// their `w` are its first triangle and its number of triangles. For any other child, they are its
    /// node and zero.
    StructuredBuffer<float4> nodes;
    /// Three elements for each triangle: a corner, whose `w` is the material, and the two edges from
    /// it. The first edge's `w` is not zero if the triangle has holes.
    StructuredBuffer<float4> triangles;

    float3 corner(uint triangle) { return triangles[3 * triangle].xyz; }
    float3 edge(uint triangle, uint which) { return triangles[3 * triangle + 1 + which].xyz; }
    uint material(uint triangle) { return uint(triangles[3 * triangle].w); }

    /// The nearest hit within `reach`, or with `Any` the first one found.
    Hit trace<let Any : bool, Holes : IHoles>(float3 origin, float3 direction, float reach, Holes holes)
    {
        Hit hit = { kMiss, reach, float2(0) };
        let inverse = 1 / float3(nonZero(direction.x), nonZero(direction.y), nonZero(direction.z));
        uint stack[kDeepest];
        uint waiting = 0, node = 0;
        for (;;)
        {
            float entries[2];
            uint children[2];
            [ForceUnroll]
            for (int side = 0; side < 2; side++)
            {
                let low = nodes[4 * node + 2 * side];
                let high = nodes[4 * node + 2 * side + 1];
                entries[side] = entry(low.xyz, high.xyz, origin, inverse, hit.distance);
                children[side] = uint(low.w);
                if (entries[side] >= 0 && high.w > 0)
                {
                    for (uint i = 0; i < uint(high.w); i++)
                        intersect(children[side] + i, origin, direction, holes, hit);
                    entries[side] = -1;
                }
            }
            if (Any && hit.triangle != kMiss)
                break;
            if (entries[0] >= 0 && entries[1] >= 0)
            {
                node = entries[0] < entries[1] ? children[0] : children[1];
                stack[waiting++] = children[0] + children[1] - node;
            }
            else if (entries[0] >= 0 || entries[1] >= 0)
                node = entries[0] >= 0 ? children[0] : children[1];
            else if (waiting > 0)
                node = stack[--waiting];
            else
                break;
        }
        return hit;
    }

    /// Moeller and Trumbore's test, with edges a little wide so that no ray slips between two.
    void intersect<Holes : IHoles>(uint triangle, float3 origin, float3 direction, Holes holes, inout Hit hit)
    {
        static const float kOverlap = 2e-6;
        let across = cross(direction, edge(triangle, 1));
        let scale = 1 / nonZero(dot(edge(triangle, 0), across));
        let offset = origin - corner(triangle);
        let u = dot(offset, across) * scale;
        if (u < -kOverlap || u > 1 + kOverlap)
            return;
        let up = cross(offset, edge(triangle, 0));
        let v = dot(direction, up) * scale;
        // Of two faces back to back, the one that faces the ray wins.
        let distance = dot(edge(triangle, 1), up) * scale * (scale > 0 ? 1 - kOverlap : 1.0);
        if (v >= -kOverlap && u + v <= 1 + kOverlap && distance > 0 && distance < hit.distance)
            if (triangles[3 * triangle + 1].w == 0 || holes.isSolid(triangle, material(triangle), float2(u, v), direction))
                hit = { triangle, distance, float2(u, v) };
    }
}

float nonZero(float x) { return abs(x) > 1e-30 ? x : 1e-30; }

/// Where a ray enters a box, or -1 if it does not within `reach`.
[ForceInline]
float entry(float3 low, float3 high, float3 origin, float3 inverse, float reach)
{
    float near = 0, far = reach;
    [ForceUnroll]
    for (int axis = 0; axis < 3; axis++)
    {
        let a = (low[axis] - origin[axis]) * inverse[axis];
        let b = (high[axis] - origin[axis]) * inverse[axis];
        let enters = a < b ? a : b;
        let leaves = a > b ? a : b;
        near = enters > near ? enters : near;
        far = leaves < far ? leaves : far;
    }
    return near <= far * 1.00001 ? near : -1;
}
