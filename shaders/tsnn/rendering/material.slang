// A diffuse lobe plus a GGX lobe, both two-sided. Directions point away from the surface.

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

struct Material
{
    float3 diffuse, specular;
    /// The radiance that the front face emits.
    float3 emission;
    /// GGX's alpha is its square.
    float roughness;

    property float alpha { get { return max(roughness * roughness, 0.002); } }
    property float specularShare { get { return luminance(specular) / max(luminance(specular + diffuse), 1e-20); } }

    /// Smith's masking term over twice the cosine.
    float masking(float cosine) { return 1 / (cosine + sqrt(alpha * alpha + (1 - alpha * alpha) * cosine * cosine)); }

    /// The BRDF times the cosine of `incoming`, and as `w` the density with which `draw` gives that.
    float4 evaluate(float3 normal, float3 outgoing, float3 incoming)
    {
        let cosine = dot(normal, incoming);
        if (cosine <= 0)
            return float4(0);
        var result = float4(diffuse, 1 - specularShare) * (cosine / kPi);
        if (specularShare > 0)
        {
            let halfway = normalize(outgoing + incoming);
            let sine = cross(normal, halfway);
            let lobe = dot(sine, sine) / alpha + dot(normal, halfway) * dot(normal, halfway) * alpha;
            let density = masking(dot(normal, outgoing)) / (2 * kPi * lobe * lobe);
            result += float4(specular * (2 * cosine * masking(cosine)), specularShare) * density;
        }
        return result;
    }

    /// Draws an incoming direction. GGX's visible normals come from a spherical cap (Dupuy and Benyoub,
    /// 2023).
    float3 draw(float3 normal, float3 outgoing, float3 random)
    {
        let frame = frameAround(normal);
        if (random.z > specularShare)
            return mul(onCircle(sqrt(random.x), random.y), frame);
        let stretch = float3(alpha, alpha, 1);
        let view = normalize(mul(frame, outgoing) * stretch);
        let facet = (onCircle(random.x * (1 + view.z) - view.z, random.y) + view) * stretch;
        return reflect(-outgoing, normalize(mul(facet, frame)));
    }
}
