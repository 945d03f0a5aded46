// Surfaces, lights and the camera.

#include "tsnn/rendering/called.h"
import tsnn.numerics;
import tsnn.random;
import tsnn.sampling.sphere;
__exported import tsnn.rendering.bvh;
__exported import tsnn.rendering.finish;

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
    Material material;
    /// What a unit of length took from the light on its way here, if that was through solid glass.
    float3 absorption;
    /// The luminance by which a lamp is picked here, which leaves out any map.
    float lampLuminance;
}

/// A direction towards a light. `density` is per steradian, and zero if there is none.
struct LightSample
{
    float3 direction;
    float distance;
    float3 radiance;
    float density;
    /// No ray could hit such a light. Its `density` is the chance of picking it.
    bool isPunctual;
}

struct Environment
{
    /// Each pixel's colour. Its `w` is the density with which `draw` picks the pixel.
    StructuredBuffer<float4> pixels;
    StructuredBuffer<uint> thresholds;
    uint2 size;
    /// How often light is sought here. The densities that `at` and `draw` give include it.
    float share;

    float4 at(float3 direction)
    {
        let place = placeOf(direction);
        let column = min(uint((0.5 + place.x / (2 * kPi)) * float(size.x)), size.x - 1);
        let row = min(uint(acos(place.y) / kPi * float(size.y)), size.y - 1);
        return pixels[row * size.x + column] * float4(1, 1, 1, share);
    }

    LightSample draw(uint word, float2 random)
    {
        let index = pick(thresholds, size.x * size.y, word);
        let row = float(index / size.x);
        let height = lerp(cos(kPi * row / float(size.y)), cos(kPi * (row + 1) / float(size.y)), random.y);
        let azimuth = 2 * kPi * ((float(index % size.x) + random.x) / float(size.x) - 0.5);
        return { directionAt(float2(azimuth, height)), kFar, pixels[index].xyz, share * pixels[index].w, false };
    }
}

/// Points, spots and suns.
struct PunctualLights
{
    /// Four elements for each: the position, with a `w` of 0 for a sun; the direction and the range; the
    /// intensity and the chance of picking it; and the scale and the shift that take the cosine from a
    /// spot's axis to 0 at the edge of its cone, and to 1 inside.
    StructuredBuffer<float4> values;
    StructuredBuffer<uint> thresholds;
    uint count;

    LightSample draw(float3 from, uint word)
    {
        let at = 4 * pick(thresholds, count, word);
        let axis = values[at + 1];
        let intensity = values[at + 2];
        if (values[at].w == 0)
            return { -axis.xyz, kFar, intensity.xyz, intensity.w, true };
        let distance = max(length(values[at].xyz - from), 1e-12);
        let direction = (values[at].xyz - from) / distance;
        let cone = saturate(values[at + 3].y - values[at + 3].x * dot(direction, axis.xyz));
        let reach = min(distance / axis.w, 1);
        let falloff = cone * cone * (1 - reach * reach * reach * reach) / (distance * distance);
        return { direction, distance, intensity.xyz * falloff, intensity.w, true };
    }
}

struct Scene
{
    Bvh bvh;
    uint triangleCount;
    Finishes finishes;
    /// The emitting triangles, and the thresholds that pick one in proportion to its power.
    StructuredBuffer<uint> lamps, lampThresholds;
    uint lampCount;
    /// The density per area with which a point on a lamp is picked, divided by the lamp's luminance.
    float lampDensity;
    Environment environment;
    PunctualLights lights;
    /// How often light is sought at those. The lamps have what they and the environment leave.
    float punctualShare;
    /// How far a ray starts from its surface.
    float clearance;

    CALLED_IN_SPIRV(Hit, nearestHit, (float3 origin, float3 direction), (origin, direction))
    {
        return bvh.trace<false>(origin, direction, kFar, finishes);
    }

    CALLED_IN_SPIRV(bool, isBlocked, (float3 origin, float3 direction, float reach), (origin, direction, reach))
    {
        return bvh.trace<true>(origin, direction, reach, finishes).triangle != kMiss;
    }

    float3 pointOn(uint triangle, float2 place)
    {
        return bvh.corner(triangle) + place.x * bvh.edge(triangle, 0) + place.y * bvh.edge(triangle, 1);
    }

    float3 frontOf(uint triangle) { return normalize(cross(normalize(bvh.edge(triangle, 0)), bvh.edge(triangle, 1))); }

    CALLED_IN_SPIRV(Surface, surface, (Hit hit, float3 outgoing), (hit, outgoing))
    {
        let front = frontOf(hit.triangle);
        let isFront = dot(front, outgoing) > 0;
        let finish = finishes.of(bvh.material(hit.triangle));
        Surface surface;
        var normal = front;
        surface.material = finishes.materialAt(finish, hit, bvh.edge(hit.triangle, 0), bvh.edge(hit.triangle, 1), isFront, normal);
        surface.position = pointOn(hit.triangle, hit.place);
        surface.outgoing = outgoing;
        surface.faceNormal = isFront ? front : -front;
        normal = isFront ? normal : -normal;
        surface.normal = dot(normal, outgoing) > 1e-4 ? normalize(normal) : surface.faceNormal;
        surface.absorption = isFront ? float3(0) : finish.absorption;
        surface.lampLuminance = luminance(finish.emission);
        return surface;
    }

    /// The density per steradian of picking a point on a lamp that is seen at this distance and cosine.
    float densityOfLamp(float lampLuminance, float distance, float cosine)
    {
        return lampLuminance * lampDensity * distance * distance / max(cosine, 1e-9);
    }

    CALLED_IN_SPIRV(LightSample, drawLight, (float3 from, uint4 words), (from, words))
    {
        let random = float2(toUnitInterval(words.x), toUnitInterval(words.y));
        if (toUnitInterval(words.z) <= environment.share)
            return environment.draw(words.w, random);
        if (lights.count > 0 && toUnitInterval(words.z) <= environment.share + punctualShare)
            return lights.draw(from, words.w);
        LightSample light = { float3(0, 1, 0), 0.0, float3(0), 0.0, false };
        if (lampCount == 0)
            return light;
        let triangle = lamps[pick(lampThresholds, lampCount, words.w)];
        let place = random.x + random.y > 1 ? 1 - random : random;
        let offset = pointOn(triangle, place) - from;
        let finish = finishes.of(bvh.material(triangle));
        light.distance = length(offset);
        light.direction = offset / max(light.distance, 1e-20);
        light.radiance = finishes.lampRadiance(finish, triangle, place);
        let facing = -dot(frontOf(triangle), light.direction);
        let cosine = finish.emitsBothWays ? abs(facing) : facing;
        light.density = cosine > 0 ? densityOfLamp(luminance(finish.emission), light.distance, cosine) : 0;
        // The shadow ray must stop short of the lamp itself.
        light.distance -= 2e-5 * light.distance + 0.5 * clearance / max(cosine, 1e-3);
        return light;
    }
}
