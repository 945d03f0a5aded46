// Paths that stop on a surface, for something else to finish.

__exported import tsnn.rendering.path;

/// Each is worth `gathered` plus `factor` times the radiance that is scattered at its end.
struct OpenPaths
{
    /// Six planes of `stride`: the position and the roughness; the direction, the normal and what was
    /// gathered, with the factor in their `w`; and the diffuse and the glossy colour.
    RWStructuredBuffer<float4> planes;
    uint stride;

    void store(uint row, Surface end, float3 gathered, float3 factor)
    {
        planes[row] = float4(end.position, end.material.roughness);
        planes[stride + row] = float4(end.outgoing, factor.x);
        planes[2 * stride + row] = float4(end.normal, factor.y);
        planes[3 * stride + row] = float4(gathered, factor.z);
        planes[4 * stride + row] = float4(end.material.diffuse, 0);
        planes[5 * stride + row] = float4(end.material.specular + end.material.glass * end.material.tint, 0);
    }

    float3 position(uint row) { return planes[row].xyz; }
    float3 outgoing(uint row) { return planes[stride + row].xyz; }
    float3 normal(uint row) { return planes[2 * stride + row].xyz; }
    Material material(uint row) { return Material.plain(planes[4 * stride + row].xyz, planes[5 * stride + row].xyz, planes[row].w); }
    float3 gathered(uint row) { return planes[3 * stride + row].xyz; }
    float3 factor(uint row) { return float3(planes[stride + row].w, planes[2 * stride + row].w, planes[3 * stride + row].w); }
}
