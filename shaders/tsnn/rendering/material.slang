// How a point of a surface scatters light: a diffuse lobe, a GGX lobe, and rough glass (Walter et al., 2007).
// Directions point away from the surface.

#include "tsnn/rendering/called.h"
import tsnn.numerics;

float luminance(float3 colour) { return dot(colour, float3(0.2126, 0.7152, 0.0722)); }

/// A frame whose z is `normal` (Duff et al., "Building an Orthonormal Basis, Revisited", 2017).
float3x3 frameAround(float3 normal)
{
    let sign = normal.z < 0 ? -1.0 : 1.0;
    let a = -1 / (sign + normal.z);
    let b = normal.x * normal.y * a;
    return float3x3(float3(1 + sign * normal.x * normal.x * a, sign * b, -sign * normal.x),
                    float3(b, sign + normal.y * normal.y * a, -normal.y), normal);
}

/// The unit vector with this z, at a fraction of a turn around that axis.
float3 onCircle(float z, float turns)
{
    let radius = sqrt(max(1 - z * z, 0));
    return float3(radius * cos(2 * kPi * turns), radius * sin(2 * kPi * turns), z);
}

/// The share of light that a smooth boundary reflects. `eta` is the index beyond it over that before.
float fresnel(float cosine, float eta)
{
    let beyond = sqrt(max(1 - (1 - cosine * cosine) / (eta * eta), 0));
    let s = (cosine - eta * beyond) / max(cosine + eta * beyond, 1e-20);
    let p = (eta * cosine - beyond) / max(eta * cosine + beyond, 1e-20);
    return 0.5 * (s * s + p * p);
}

/// How far Schlick's approximation has gone from the reflectance head-on to that at a grazing angle.
float schlickWeight(float cosine)
{
    let rest = saturate(1 - cosine);
    return rest * rest * rest * rest * rest;
}

struct Material
{
    /// The two lobes' colours, seen head-on.
    float3 diffuse, specular;
    /// The radiance that it emits to the side that it is seen from.
    float3 emission;
    /// GGX's alpha is its square.
    float roughness;
    /// What the GGX lobe's colour gains at a grazing angle, and the share that the diffuse lobe loses.
    float3 glint;
    float fade;
    /// The weight of the glass, beside those lobes, and the colour of the light that it lets through.
    float glass;
    float3 tint;
    /// As for `fresnel`. Thin glass bends no ray.
    float eta;
    bool isThin;

    /// Two lobes that reflect the same share at every angle.
    static Material plain(float3 diffuse, float3 specular, float roughness)
    {
        return { diffuse, specular, float3(0), roughness, float3(0), 0.0, 0.0, float3(0), 1.5, false };
    }

    property float alpha { get { return max(roughness * roughness, 0.002); } }
    property bool isGlossy { get { return luminance(specular + glint) + glass > 0; } }
    /// About how much of the light it scatters.
    property float3 albedo { get { return diffuse + specular + glass * tint; } }

    /// How often a draw that is not the glass's is the GGX lobe's.
    float specularShare(float cosine)
    {
        let glossy = luminance(specular + glint * schlickWeight(cosine));
        return glossy / max(glossy + luminance(diffuse), 1e-20);
    }

    /// Smith's masking term over twice the cosine.
    float masking(float cosine) { return 1 / (cosine + sqrt(alpha * alpha + (1 - alpha * alpha) * cosine * cosine)); }

    /// The density with which a visible facet that faces `halfway` mirrors a ray.
    float mirrorDensity(float3 normal, float3 outgoing, float3 halfway)
    {
        let sine = cross(normal, halfway);
        let lobe = dot(sine, sine) / alpha + dot(normal, halfway) * dot(normal, halfway) * alpha;
        return masking(dot(normal, outgoing)) / (2 * kPi * lobe * lobe);
    }

    /// The BSDF times the cosine of `incoming`, and as `w` the density with which `draw` gives that.
    CALLED_IN_SPIRV(float4, evaluate, (float3 normal, float3 outgoing, float3 incoming), (normal, outgoing, incoming))
    {
        let cosine = dot(normal, incoming);
        if (cosine <= 0)
            return glass > 0 && cosine < 0 ? transmitted(normal, outgoing, incoming) : float4(0);
        let share = specularShare(dot(normal, outgoing));
        var result = float4(diffuse, (1 - glass) * (1 - share)) * (cosine / kPi);
        if (isGlossy)
        {
            let halfway = normalize(outgoing + incoming);
            let slant = schlickWeight(dot(halfway, outgoing));
            let mirrored = glass > 0 ? glass * fresnel(dot(halfway, outgoing), eta) : 0;
            let colour = (specular + glint * slant + mirrored) * (2 * cosine * masking(cosine));
            result.xyz *= 1 - fade * slant;
            result += float4(colour, (1 - glass) * share + mirrored) * mirrorDensity(normal, outgoing, halfway);
        }
        return result;
    }

    /// As `evaluate`, for a direction behind the surface.
    float4 transmitted(float3 normal, float3 outgoing, float3 incoming)
    {
        var halfway = normalize(outgoing + (isThin ? reflect(incoming, normal) : eta * incoming));
        halfway *= dot(halfway, normal) < 0 ? -1.0 : 1.0;
        let before = dot(halfway, outgoing);
        let beyond = -dot(halfway, incoming);
        if (!(before > 0 && (isThin || beyond > 0)))
            return float4(0);
        let gap = before - eta * beyond;
        let bending = isThin ? 1 : 4 * before * beyond * eta * eta / (gap * gap);
        let density = glass * (1 - fresnel(before, eta)) * mirrorDensity(normal, outgoing, halfway) * bending;
        let cosine = -dot(normal, incoming);
        return float4(tint * (2 * cosine * masking(cosine) / (isThin ? 1 : eta * eta)), 1) * density;
    }

    /// Draws an incoming direction, which is zero if the draw is lost. GGX's visible normals come from a
    /// spherical cap (Dupuy and Benyoub, 2023).
    CALLED_IN_SPIRV(float3, draw, (float3 normal, float3 outgoing, float4 random), (normal, outgoing, random))
    {
        let frame = frameAround(normal);
        let isGlass = random.w <= glass;
        if (!isGlass && random.z > specularShare(dot(normal, outgoing)))
            return mul(onCircle(sqrt(random.x), random.y), frame);
        let stretch = float3(alpha, alpha, 1);
        let view = normalize(mul(frame, outgoing) * stretch);
        let facet = normalize(mul((onCircle(random.x * (1 + view.z) - view.z, random.y) + view) * stretch, frame));
        let mirrored = reflect(-outgoing, facet);
        if (!isGlass || random.z <= fresnel(dot(facet, outgoing), eta))
            return dot(mirrored, normal) > 0 ? mirrored : float3(0);
        let through = isThin ? reflect(mirrored, normal) : refract(-outgoing, facet, 1 / eta);
        return dot(through, normal) < 0 ? through : float3(0);
    }
}
