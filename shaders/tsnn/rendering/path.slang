// A path of light from the camera, a bounce at a time, with light sampling and the power heuristic.

import tsnn.numerics;
import tsnn.random;
__exported import tsnn.rendering.scene;

/// Russian roulette begins after this many bounces.
static const uint kSureBounces = 3;
static const uint kMostBounces = 2048;

struct RandomStream
{
    uint2 key;
    uint row;
    uint drawn;

    [mutating]
    uint4 words() { return randomWords(key, row, drawn++); }

    [mutating]
    float4 units()
    {
        let next = words();
        return float4(toUnitInterval(next.x), toUnitInterval(next.y), toUnitInterval(next.z), toUnitInterval(next.w));
    }
}

float powerHeuristic(float density, float other)
{
    let ratio = min(other / density, 1e15);
    return 1 / (1 + ratio * ratio);
}

/// The light that leaves a point is `gathered`, plus `factor` times that scattered at the next one.
struct Bounce
{
    float3 gathered;
    float3 factor;
    /// Whether there is a next point.
    bool goesOn;
}

struct Path
{
    Surface surface;
    /// The square root of the area that the path has spread over since it began, or since this was
    /// reset.
    float spread;
    /// The area that the camera's ray stands for (Mueller et al., 2021, section 3.4).
    float firstArea;

    /// Traces the camera's ray, and returns the light that the camera sees directly.
    [mutating]
    Bounce begin(Scene scene, float3 eye, float3 direction)
    {
        let hit = scene.nearestHit(eye, direction);
        if (hit.triangle == kMiss)
            return { scene.environment.at(direction).xyz, float3(0), false };
        surface = scene.surface(hit, -direction);
        spread = 0;
        firstArea = hit.distance * hit.distance / (4 * kPi * max(dot(surface.faceNormal, -direction), 1e-6));
        return { surface.material.emission, float3(1), true };
    }

    /// The material's `evaluate`, but zero where the shading normal and the face disagree on the side.
    float4 scattering(float3 direction)
    {
        let agree = dot(direction, surface.normal) * dot(direction, surface.faceNormal) > 0;
        return agree ? surface.material.evaluate(surface.normal, surface.outgoing, direction) : float4(0);
    }

    float3 originFor(Scene scene, float3 direction)
    {
        return surface.position + (dot(direction, surface.faceNormal) > 0 ? scene.clearance : -scene.clearance) * surface.faceNormal;
    }

    /// The light of one point on a light, weighed against the material's own draws.
    float3 sampleLight(Scene scene, inout RandomStream random)
    {
        let light = scene.drawLight(surface.position + scene.clearance * surface.faceNormal, random.words());
        let toLight = scattering(light.direction);
        if (!(light.density > 0 && toLight.w > 0 && any(light.radiance > 0)))
            return float3(0);
        let reach = light.distance - (dot(light.direction, surface.faceNormal) > 0 ? 0 : 4 * scene.clearance);
        if (scene.isBlocked(originFor(scene, light.direction), light.direction, reach))
            return float3(0);
        return light.radiance * toLight.xyz * ((light.isPunctual ? 1 : powerHeuristic(light.density, toLight.w)) / light.density);
    }

    /// Moves to the next point, along a direction that was drawn with this `density`. `scattered` is its
    /// `scattering`. Light that the ray meets is weighed against `sampleLight` by the material's density,
    /// whatever drew the ray, so that the two weights add up to 1.
    [mutating]
    Bounce advance(Scene scene, float3 direction, float4 scattered, float density)
    {
        if (!(scattered.w > 0 && density > 0))
            return { float3(0), float3(0), false };
        var factor = scattered.xyz / density;
        let hit = scene.nearestHit(originFor(scene, direction), direction);
        if (hit.triangle == kMiss)
        {
            let sky = scene.environment.at(direction);
            return { factor * sky.xyz * powerHeuristic(scattered.w, sky.w), float3(0), false };
        }
        surface = scene.surface(hit, -direction);
        if (any(surface.absorption > 0))
            factor *= exp(-surface.absorption * hit.distance);
        let cosine = max(dot(surface.faceNormal, surface.outgoing), 1e-9);
        let weight = powerHeuristic(scattered.w, scene.densityOfLamp(surface.lampLuminance, hit.distance, cosine));
        spread += hit.distance * rsqrt(scattered.w * cosine);
        return { factor * surface.material.emission * weight, factor, true };
    }

    [mutating]
    Bounce bounce(Scene scene, inout RandomStream random)
    {
        let direct = sampleLight(scene, random);
        let direction = surface.material.draw(surface.normal, surface.outgoing, random.units());
        let scattered = scattering(direction);
        var next = advance(scene, direction, scattered, scattered.w);
        next.gathered += direct;
        return next;
    }

    /// Whether the area of its spread is `limit` times `firstArea`. On glass a path always goes on.
    bool hasSpread(float limit) { return spread * spread / max(firstArea, 1e-30) >= limit && surface.material.glass == 0; }

    /// Follows the path until it `hasSpread` or ends.
    [mutating]
    Bounce follow(Scene scene, float limit, inout RandomStream random)
    {
        Bounce total = { float3(0), float3(1), true };
        for (uint bounces = 1; !hasSpread(limit); bounces++)
        {
            let next = bounce(scene, random);
            total.gathered += total.factor * next.gathered;
            total.factor *= next.factor;
            let largest = max(total.factor.x, max(total.factor.y, total.factor.z));
            let survival = bounces < kSureBounces ? float(largest > 0) : min(largest, 0.99);
            if (!next.goesOn || bounces == kMostBounces || random.units().x > survival)
                return { total.gathered, float3(0), false };
            total.factor /= survival;
        }
        return total;
    }
}

/// What is needed to trace one sample of each pixel.
struct Frame
{
    Scene scene;
    Camera camera;
    uint2 size;
    uint2 key;
    uint index;

    RandomStream stream(uint row) { return { uint2(key.x + index, key.y), row, 0u }; }

    /// Begins a path through a random point of a pixel.
    Bounce begin(uint pixel, out Path path, inout RandomStream random)
    {
        let place = (float2(float(pixel % size.x), float(pixel / size.x)) + random.units().xy) / float2(size);
        path = {};
        return path.begin(scene, camera.eye.xyz, camera.direction(place));
    }

    /// Traces a pixel's path, up to a spread of `limit`.
    Bounce trace(uint pixel, float limit, out Path path)
    {
        var random = stream(pixel);
        let seen = begin(pixel, path, random);
        if (!seen.goesOn)
            return seen;
        var rest = path.follow(scene, limit, random);
        rest.gathered += seen.gathered;
        return rest;
    }
}
