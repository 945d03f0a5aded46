#include "export/per_thread.slang"
#include "recipes/guide_shape.slang"
import tsnn.sampling.sphere;

/// A PathGuide, in the space of the scene that it was trained in. Call `at` once for a point. Draw with
/// `sample` for a `share` of the paths, and with your material for the rest, and divide by the mixture
/// of the two densities.
public struct EXPORT_TYPE
{
    public StructuredBuffer<float4> weights;
    public StructuredBuffer<float2> cells;
    public StructuredBuffer<uint4> levels;
    public StructuredBuffer<uint> wires;
    public StructuredBuffer<Marginal> marginals;
    /// `SceneBox.cube`.
    public StructuredBuffer<float> constants;
    HALVES_BUFFER

    /// What the guide knows of a surface point. `direction` points away from it, towards the viewer.
    public float[16] at(float3 position, float3 direction, float3 normal, float3 diffuse = float3(1),
                        float3 specular = float3(0), float roughness = 0.5)
    {
        SceneBox box = { float4(constants[0], constants[1], constants[2], constants[3]) };
        let facing = normalize(dot(normal, direction) < 0 ? -normal : normal);
        Batch<kSurfaceInputs> inputs = {};
        inputs.setSample(0, box.inputs(position, normalize(direction), facing, Material.plain(diffuse, specular, roughness)));
        FieldLayers layers;
        return guide().outputs(inputs, layers).getSample(0);
    }

    public float share(float point[16]) { return guidesShare(point[kShareOutput]); }

    /// The unit direction that the random numbers `u`, from 0 to 1, draw, and its density per steradian.
    public float3 sample(float point[16], float2 u, out float density)
    {
        var state = stateAt(point);
        PathGuide.setLatent(state, 0, u);
        guide().flow.fromLatent(state, 0);
        density = PathGuide.densityOf(state, 0);
        return PathGuide.directionOf(state, 0);
    }

    public float density(float point[16], float3 direction)
    {
        var state = stateAt(point);
        PathGuide.setPlace(state, 0, placeOf(direction));
        guide().flow.toLatent(state);
        return PathGuide.densityOf(state, 0);
    }

    internal State stateAt(float point[16])
    {
        GuideOutputs outputs = {};
        outputs.setSample(0, point);
        return PathGuide.given(outputs);
    }

    [ForceInline]
    internal PathGuide guide()
    {
        PathGuide guide;
        guide.flow = { OWN_WEIGHTS, wires, marginals, 2, kGuideContext, EXPORT_ROW_WORDS, 0, EXPORT_LAYERS, 0, 0 };
        guide.grids.cells.values = cells;
        guide.grids.cells.offset = 0;
        guide.grids.levels = levels;
        guide.offset = EXPORT_FIELD_OFFSET;
        return guide;
    }
}
