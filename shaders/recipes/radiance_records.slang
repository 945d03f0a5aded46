// What a radiance cache is asked, and how that becomes the inputs of its field.

__exported import tsnn.rendering.path;
__exported import tsnn.rows;

static const int kCacheInputs = 16;
static const float kLeastReflectance = 0.01;

/// The cache learns scattered radiance divided by this, so that it need not learn the surface's colour.
float3 reflectanceOf(Material material) { return max(material.diffuse + material.specular, kLeastReflectance); }

/// Maps positions to the unit cube.
struct CacheBox
{
    /// The cube's lowest corner, with the reciprocal of its side in `w`.
    float4 cube;

    /// Position, mirror direction, normal, roughness, diffuse and specular colour, each from 0 to 1.
    /// A diffuse surface looks alike from everywhere, so it is told no direction.
    float[kCacheInputs] inputs(float3 position, float3 outgoing, float3 normal, Material material)
    {
        let glossy = material.specularShare > 0;
        let p = (position - cube.xyz) * cube.w;
        let d = 0.5 + 0.5 * (glossy ? reflect(-outgoing, normal) : normal);
        let n = 0.5 + 0.5 * normal;
        let a = material.diffuse;
        let b = material.specular;
        return { p.x, p.y, p.z, d.x, d.y, d.z, n.x, n.y, n.z, glossy ? material.roughness : 1.0, a.x, a.y, a.z, b.x, b.y, b.z };
    }
}

/// Paths that wait for the cache: each is worth `gathered` plus `factor` times the radiance at its end.
struct OpenPaths
{
    /// Four planes of `stride`: position and material, direction, normal, and the two colours. The
    /// factor is in the `w` of the last three.
    RWStructuredBuffer<float4> planes;
    uint stride;

    void store(uint row, Surface end, float3 gathered, float3 factor)
    {
        planes[row] = float4(end.position, float(end.material));
        planes[stride + row] = float4(end.outgoing, factor.x);
        planes[2 * stride + row] = float4(end.normal, factor.y);
        planes[3 * stride + row] = float4(gathered, factor.z);
    }

    Surface end(uint row)
    {
        let normal = planes[2 * stride + row].xyz;
        return { planes[row].xyz, planes[stride + row].xyz, normal, normal, true, uint(planes[row].w) };
    }

    float3 gathered(uint row) { return planes[3 * stride + row].xyz; }
    float3 factor(uint row) { return float3(planes[stride + row].w, planes[2 * stride + row].w, planes[3 * stride + row].w); }
}

/// A user's records. An array with only one row gives its value to every record.
struct GivenRecords
{
    RowRange range;
    InputRows position, direction, normal, diffuse, specular, roughness, radiance;
    /// Bit i is set if the i-th of the arrays above has a row for each record.
    uint varying;
    /// A query writes radiance to `result`. Encoding writes the field's targets there, and its inputs to
    /// `encoded`.
    OutputRows result, encoded;

    float3 triple(InputRows rows, uint bit, uint row)
    {
        let at = row * (varying >> bit & 1);
        return float3(rows.get(at, 0), rows.get(at, min(1, rows.columns - 1)), rows.get(at, rows.columns - 1));
    }

    Material material(uint row) { return { triple(diffuse, 3, row), triple(specular, 4, row), float3(0), triple(roughness, 5, row).x }; }

    float[kCacheInputs] inputs(CacheBox box, uint row)
    {
        let outgoing = normalize(triple(direction, 1, row));
        let either = normalize(triple(normal, 2, row));
        return box.inputs(triple(position, 0, row), outgoing, dot(either, outgoing) < 0 ? -either : either, material(row));
    }
}
