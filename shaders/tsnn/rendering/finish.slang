// What a scene's triangles look like: their materials as stored, and the `Material` at a point.

#include "tsnn/rendering/called.h"
import tsnn.random;
import tsnn.rendering.maps;
__exported import tsnn.rendering.bvh;
__exported import tsnn.rendering.material;

enum MapRole : uint
{
    BaseColour,
    Roughness,
    Metallic,
    Normal,
    Opacity,
    Emission,
}

/// One mesh's material, before its maps. It is glTF's model, unless it `isPlain`.
struct Finish
{
    static const uint kElements = 8;

    StructuredBuffer<float4> table;
    uint at;

    /// The base colour, or the diffuse one of a plain material.
    property float3 colour { get { return table[at].xyz; } }
    property float roughness { get { return table[at].w; } }
    /// The reflectance of what is not metal, head-on, and at a grazing angle.
    property float3 specular { get { return table[at + 1].xyz; } }
    property float grazing { get { return table[at + 1].w; } }
    property bool isPlain { get { return grazing < 0; } }
    property float3 emission { get { return table[at + 2].xyz; } }
    property bool emitsBothWays { get { return table[at + 2].w > 0; } }
    property float metallic { get { return table[at + 3].x; } }
    property float transmission { get { return table[at + 3].y; } }
    property float ior { get { return table[at + 3].z; } }
    property bool isThin { get { return table[at + 3].w > 0; } }
    property float3 absorption { get { return table[at + 4].xyz; } }
    property float opacity { get { return table[at + 4].w; } }
    /// The least opacity that is solid. If it is negative, the opacity is the chance of being solid.
    property float cutoff { get { return table[at + 5].x; } }
    property float normalScale { get { return table[at + 5].y; } }
    /// Where its compressed texture is among the words of the maps, or zero.
    property uint compressed { get { return uint(table[at + 5].z); } }
    /// Whether it has any map, or colours at its vertices.
    property bool varies { get { return table[at + 5].w > 0; } }

    /// Likewise for a `SurfaceMap`.
    uint map(MapRole role) { return uint(table[at + 6 + uint(role) / 4][uint(role) % 4]); }
}

struct Finishes : IHoles
{
    /// The numbers of each triangle's vertices.
    StructuredBuffer<uint4> faces;
    /// Two elements for each vertex: its normal, which is zero if it is shaded flat, and its colour. Their
    /// `w` are its u and v.
    StructuredBuffer<float4> vertices;
    StructuredBuffer<float4> table;
    StructuredBuffer<uint> words;

    Finish of(uint material) { return { table, Finish.kElements * material }; }

    float4 atPlace(uint triangle, float2 place, uint element)
    {
        let face = 2 * faces[triangle] + element;
        return (1 - place.x - place.y) * vertices[face.x] + place.x * vertices[face.y] + place.y * vertices[face.z];
    }

    float2 uvAt(uint triangle, float2 place) { return float2(atPlace(triangle, place, 0).w, atPlace(triangle, place, 1).w); }

    /// A map that is an image, or 1 if there is none. Opacity and emission are never compressed.
    float3 image(Finish finish, MapRole role, uint triangle, float2 place)
    {
        return finish.map(role) == 0 ? float3(1) : SurfaceMap.at(words, finish.map(role)).sample(words, uvAt(triangle, place));
    }

    /// The share of the rays that a point stops.
    CALLED(float, cover, (Finish finish, uint triangle, float2 place), (finish, triangle, place))
    {
        let opacity = finish.opacity * image(finish, MapRole.Opacity, triangle, place).x;
        return finish.cutoff < 0 ? opacity : float(opacity >= finish.cutoff);
    }

    bool isSolid(uint triangle, uint material, float2 place, float3 direction)
    {
        let chance = toUnitInterval(randomWords(asuint(place), triangle, asuint(direction.x)).x);
        return chance <= cover(of(material), triangle, place);
    }

    /// What a point of a lamp gives, on average, to a ray that is sent to it.
    float3 lampRadiance(Finish finish, uint triangle, float2 place)
    {
        if (finish.isPlain)
            return finish.emission;
        return finish.emission * image(finish, MapRole.Emission, triangle, place) * cover(finish, triangle, place);
    }

    /// Writes the maps' values at a point, by role. Those of absent maps stay as they are.
    CALLED(void, readMaps, (Finish finish, Hit hit, inout float3 values[6]), (finish, hit, values))
    {
        let uv = uvAt(hit.triangle, hit.place);
        float decoded[kMostChannels] = {};
        if (finish.compressed != 0)
        {
            let random = randomWords(asuint(hit.place), hit.triangle, 0);
            CompressedTexture texture = { words, words[finish.compressed] };
            texture.decode(uv, float2(toUnitInterval(random.x), toUnitInterval(random.y)), decoded);
        }
        [loop]
        for (uint role = 0; role < 6; role++)
            if (finish.map(MapRole(role)) != 0 && MapRole(role) != MapRole.Opacity)
            {
                let map = SurfaceMap.at(words, finish.map(MapRole(role)));
                let at = min(map.channel + uint3(0, 1, 2), kMostChannels - 1);
                values[role] = map.first != 0 ? map.sample(words, uv) : map.finished(float3(decoded[at.x], decoded[at.y], decoded[at.z]));
            }
    }

    /// Bends a unit normal by a normal map's value. Red is along u, and green is up the image.
    float3 bent(float3 normal, float3 value, float scale, uint triangle, float3 firstEdge, float3 secondEdge)
    {
        let first = uvAt(triangle, float2(1, 0)) - uvAt(triangle, float2(0));
        let second = uvAt(triangle, float2(0, 1)) - uvAt(triangle, float2(0));
        let turn = first.x * second.y - first.y * second.x < 0 ? -1.0 : 1.0;
        var across = turn * (firstEdge * second.y - secondEdge * first.y);
        across -= normal * dot(normal, across);
        if (!(dot(across, across) > 1e-36))
            return normal;
        across = normalize(across);
        let up = -turn * cross(normal, across);
        let local = (2 * value - 1) * float3(scale, scale, 1);
        return local.x * across + local.y * up + max(local.z, 1e-3) * normal;
    }

    /// `normal` comes in as that of the triangle's front, and leaves as the shading normal on that side.
    Material materialAt(Finish finish, Hit hit, float3 firstEdge, float3 secondEdge, bool isFront, inout float3 normal)
    {
        let smooth = atPlace(hit.triangle, hit.place, 0).xyz;
        if (dot(smooth, smooth) > 1e-8)
            normal = normalize(dot(smooth, normal) < 0 ? -smooth : smooth);
        float3 maps[6] = { float3(1), float3(1), float3(1), float3(1), float3(1), float3(1) };
        if (finish.varies)
        {
            readMaps(finish, hit, maps);
            maps[uint(MapRole.BaseColour)] *= atPlace(hit.triangle, hit.place, 1).xyz;
            if (finish.map(MapRole.Normal) != 0)
                normal = bent(normal, maps[uint(MapRole.Normal)], finish.normalScale, hit.triangle, firstEdge, secondEdge);
        }
        let colour = finish.colour * maps[uint(MapRole.BaseColour)];
        var material = Material.plain(colour, finish.specular, finish.roughness * maps[uint(MapRole.Roughness)].x);
        material.emission = finish.emission * maps[uint(MapRole.Emission)] * float(isFront || finish.emitsBothWays);
        if (finish.isPlain)
            return material;
        let metal = finish.metallic * maps[uint(MapRole.Metallic)].x;
        let opaque = (1 - metal) * (1 - finish.transmission);
        let coat = max(finish.specular.x, max(finish.specular.y, finish.specular.z));
        material.diffuse = opaque * (1 - coat) * colour;
        material.fade = (finish.grazing - coat) / max(1 - coat, 1e-6);
        material.specular = metal * colour + opaque * finish.specular;
        material.glint = metal + opaque * finish.grazing - material.specular;
        material.glass = (1 - metal) * finish.transmission;
        // A solid has two faces, which together give the base colour.
        material.tint = finish.isThin ? colour : sqrt(colour);
        material.eta = isFront || finish.isThin ? finish.ior : 1 / finish.ior;
        material.isThin = finish.isThin;
        return material;
    }
}
