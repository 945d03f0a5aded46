// What a network is told of a point on a surface.

__exported import tsnn.rendering.material;

static const int kSurfaceInputs = 16;

/// Maps positions to the unit cube.
struct SceneBox
{
    /// The cube's lowest corner, with the reciprocal of its side in `w`.
    float4 cube;

    /// Position, mirror direction, normal, roughness, diffuse and specular colour, each from 0 to 1.
    /// A diffuse surface looks alike from everywhere, so it is told no direction.
    float[kSurfaceInputs] inputs(float3 position, float3 outgoing, float3 normal, Material material)
    {
        let glossy = luminance(material.specular) + material.glass > 0;
        let p = (position - cube.xyz) * cube.w;
        let d = 0.5 + 0.5 * (glossy ? reflect(-outgoing, normal) : normal);
        let n = 0.5 + 0.5 * normal;
        let a = material.diffuse;
        let b = material.specular + material.glass * material.tint;
        return { p.x, p.y, p.z, d.x, d.y, d.z, n.x, n.y, n.z, glossy ? material.roughness : 1.0, a.x, a.y, a.z, b.x, b.y, b.z };
    }
}
