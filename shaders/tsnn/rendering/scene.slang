// Surfaces, lights and the camera.

import tsnn.numerics;
import tsnn.random;
import tsnn.sampling.sphere;
__exported import tsnn.rendering.bvh;
__exported import tsnn.rendering.material;

static const float kFar = 1e30;

struct Camera
{
    float4 eye;
    /// From the eye to the image's centre, and from there to its right and top edges.
    float4 forward, right, up;

    /// `place` runs from 0 to 1 from the top left.
    float3 direction(float2 place)
    {
        return normalize(forward.xyz + (2 * place.x - 1) * right.xyz + (1 - 2 * place.y) * up.xyz);
    }
}

/// A point of a path.
struct Surface
{
    float3 position;
    /// The direction towards the path's previous point.
    float3 outgoing;
    /// Both normals are on the side of `outgoing`.
    float3 normal, faceNormal;
    bool isFront;
    uint material;
}

/// A direction towards a light. `density` is per steradian, and zero if there is none.
struct LightSample
{
    float3 direction;
    float distance;
    float3 radiance;
    float density;
}

struct Environment
{
    /// Each pixel's colour. Its `w` is the density with which `draw` picks the pixel, times
    /// `environmentShare`.
    StructuredBuffer<float4> pixels;
    StructuredBuffer<uint> thresholds;
    uint2 size;

    float4 at(float3 direction)
    {
        let place = placeOf(direction);
        let column = min(uint((0.5 + place.x / (2 * kPi)) * float(size.x)), size.x - 1);
        let row = min(uint(acos(place.y) / kPi * float(size.y)), size.y - 1);
        return pixels[row * size.x + column];
    }

    LightSample draw(uint word, float2 random)
    {
        let index = pick(thresholds, size.x * size.y, word);
        let row = float(index / size.x);
        let height = lerp(cos(kPi * row / float(size.y)), cos(kPi * (row + 1) / float(size.y)), random.y);
        let azimuth = 2 * kPi * ((float(index % size.x) + random.x) / float(size.x) - 0.5);
        return { directionAt(float2(azimuth, height)), kFar, pixels[index].xyz, pixels[index].w };
    }
}

struct Scene
{
    Bvh bvh;
    uint triangleCount;
    /// The normals at each triangle's three corners, or zeros if it is shaded flat.
    StructuredBuffer<float4> normals;
    /// Three elements for each material: the diffuse colour with the roughness as `w`, the specular
    /// colour, and the emission.
    StructuredBuffer<float4> materials;
    /// The emitting triangles, and the thresholds that pick one in proportion to its power.
    StructuredBuffer<uint> lamps, lampThresholds;
    uint lampCount;
    /// The density per area with which a point on a lamp is picked, divided by the lamp's luminance.
    float lampDensity;
    Environment environment;
    /// How often light is sought in the environment rather than at a lamp.
    float environmentShare;
    /// How far a ray starts from its surface.
    float clearance;

    Material material(uint index)
    {
        return { materials[3 * index].xyz, materials[3 * index + 1].xyz, materials[3 * index + 2].xyz, materials[3 * index].w };
    }

    float3 pointOn(uint triangle, float2 place)
    {
        return bvh.corner(triangle) + place.x * bvh.edge(triangle, 0) + place.y * bvh.edge(triangle, 1);
    }

    float3 frontOf(uint triangle) { return normalize(cross(normalize(bvh.edge(triangle, 0)), bvh.edge(triangle, 1))); }

    Surface surface(Hit hit, float3 outgoing)
    {
        let front = frontOf(hit.triangle);
        let isFront = dot(front, outgoing) > 0;
        let face = isFront ? front : -front;
        var normal = (1 - hit.place.x - hit.place.y) * normals[3 * hit.triangle].xyz +
                     hit.place.x * normals[3 * hit.triangle + 1].xyz + hit.place.y * normals[3 * hit.triangle + 2].xyz;
        normal *= dot(normal, face) < 0 ? -1.0 : 1.0;
        normal = dot(normal, outgoing) > 1e-4 ? normalize(normal) : face;
        return { pointOn(hit.triangle, hit.place), outgoing, normal, face, isFront, bvh.material(hit.triangle) };
    }

    /// The density per steradian of picking a point on a lamp that is seen at this distance and cosine.
    float densityOfLamp(float3 emission, float distance, float cosine)
    {
        return luminance(emission) * lampDensity * distance * distance / max(cosine, 1e-9);
    }

    LightSample drawLight(float3 from, uint4 words)
    {
        let random = float2(toUnitInterval(words.x), toUnitInterval(words.y));
        if (toUnitInterval(words.z) <= environmentShare)
            return environment.draw(words.w, random);
        LightSample light = { float3(0, 1, 0), 0.0, float3(0), 0.0 };
        if (lampCount == 0)
            return light;
        let triangle = lamps[pick(lampThresholds, lampCount, words.w)];
        let offset = pointOn(triangle, random.x + random.y > 1 ? 1 - random : random) - from;
        light.distance = length(offset);
        light.direction = offset / max(light.distance, 1e-20);
        light.radiance = material(bvh.material(triangle)).emission;
        let cosine = -dot(frontOf(triangle), light.direction);
        light.density = cosine > 0 ? densityOfLamp(light.radiance, light.distance, cosine) : 0;
        // The shadow ray must stop short of the lamp itself.
        light.distance -= 2e-5 * light.distance + 0.5 * clearance / max(cosine, 1e-3);
        return light;
    }
}
