// What a radiance cache is asked, and how that becomes the inputs of its field.

__exported import tsnn.rendering.open_paths;
__exported import tsnn.rendering.scene_box;
__exported import tsnn.rows;

static const float kLeastReflectance = 0.01;

/// The cache learns scattered radiance divided by this, so that it need not learn the surface's colour.
float3 reflectanceOf(Material material) { return max(material.albedo, kLeastReflectance); }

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

    Material material(uint row) { return Material.plain(triple(diffuse, 3, row), triple(specular, 4, row), triple(roughness, 5, row).x); }

    float[kSurfaceInputs] inputs(SceneBox box, uint row)
    {
        let outgoing = normalize(triple(direction, 1, row));
        let either = normalize(triple(normal, 2, row));
        return box.inputs(triple(position, 0, row), outgoing, dot(either, outgoing) < 0 ? -either : either, material(row));
    }
}
