#include "export/per_thread.slang"
#include "export/field_shape.slang"
#include "recipes/radiance_records.slang"

/// A RadianceCache, in the space of the scene that it was trained in.
public struct EXPORT_TYPE
{
    public StructuredBuffer<float4> weights;
    public StructuredBuffer<float2> cells;
    public StructuredBuffer<uint4> levels;
    /// `SceneBox.cube`, and then the radiance that an output of 1 stands for.
    public StructuredBuffer<float> constants;
    HALVES_BUFFER

    /// The radiance that a surface point scatters, without what it emits. `direction` points away
    /// from the surface, towards the viewer.
    public float3 query(float3 position, float3 direction, float3 normal, float3 diffuse = float3(1),
                        float3 specular = float3(0), float roughness = 0.5)
    {
        SceneBox box = { float4(constants[0], constants[1], constants[2], constants[3]) };
        let material = Material.plain(diffuse, specular, roughness);
        let facing = normalize(dot(normal, direction) < 0 ? -normal : normal);
        Batch<kSurfaceInputs> inputs = {};
        inputs.setSample(0, box.inputs(position, normalize(direction), facing, material));
        Model model;
        let y = model.forward(fieldWeights(OWN_WEIGHTS, cells, levels), inputs).getSample(0);
        return max(float3(y[0], y[1], y[2]), 0) * constants[4] * reflectanceOf(material);
    }
}
