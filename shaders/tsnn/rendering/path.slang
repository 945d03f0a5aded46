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
        let hit = scene.bvh.trace<false>(eye, direction, kFar);
        if (hit.triangle == kMiss)
            return { scene.environment.at(direction).xyz, float3(0), false };
        surface = scene.surface(hit, -direction);
        spread = 0;
        firstArea = hit.distance * hit.distance / (4 * kPi * max(dot(surface.faceNormal, -direction), 1e-6));
        return { scene.material(surface.material).emission * float(surface.isFront), float3(1), true };
    }

    [mutating]
    Bounce bounce(Scene scene, inout RandomStream random)
    {
        let material = scene.material(surface.material);
        let origin = surface.position + scene.clearance * surface.faceNormal;
        Bounce result = { float3(0), float3(0), false };

        let light = scene.drawLight(origin, random.words());
        let toLight = material.evaluate(surface.normal, surface.outgoing, light.direction);
        if (light.density > 0 && toLight.w > 0 && dot(light.direction, surface.faceNormal) > 0)
            if (scene.bvh.trace<true>(origin, light.direction, light.distance).triangle == kMiss)
                result.gathered = light.radiance * toLight.xyz * (powerHeuristic(light.density, toLight.w) / light.density);

        let direction = material.draw(surface.normal, surface.outgoing, random.units().xyz);
        let scattered = material.evaluate(surface.normal, surface.outgoing, direction);
        if (!(scattered.w > 0) || dot(direction, surface.faceNormal) <= 0)
            return result;
        let factor = scattered.xyz / scattered.w;
        let hit = scene.bvh.trace<false>(origin, direction, kFar);
        if (hit.triangle == kMiss)
        {
            let sky = scene.environment.at(direction);
            result.gathered += factor * sky.xyz * powerHeuristic(scattered.w, sky.w);
            return result;
        }
        surface = scene.surface(hit, -direction);
        let cosine = max(dot(surface.faceNormal, surface.outgoing), 1e-9);
        let emission = scene.material(surface.material).emission * float(surface.isFront);
        result.gathered += factor * emission * powerHeuristic(scattered.w, scene.densityOfLamp(emission, hit.distance, cosine));
        spread += hit.distance * rsqrt(scattered.w * cosine);
        return { result.gathered, factor, true };
    }

    /// Follows the path until the area of its spread is `limit` times `firstArea`, or the path ends.
    [mutating]
    Bounce follow(Scene scene, float limit, inout RandomStream random)
    {
        Bounce total = { float3(0), float3(1), true };
        for (uint bounces = 1; spread * spread / max(firstArea, 1e-30) < limit; bounces++)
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

    /// Traces a pixel's path, up to a spread of `limit`.
    Bounce trace(uint pixel, float limit, out Path path)
    {
        var random = stream(pixel);
        let place = (float2(float(pixel % size.x), float(pixel / size.x)) + random.units().xy) / float2(size);
        path = {};
        let seen = path.begin(scene, camera.eye.xyz, camera.direction(place));
        if (!seen.goesOn)
            return seen;
        var rest = path.follow(scene, limit, random);
        rest.gathered += seen.gathered;
        return rest;
    }
}
