// Real spherical harmonics of a direction, with the Condon-Shortley sign.

import tsnn.encodings.encoding;
import tsnn.numerics;

/// A number with its gradient in three variables. The recurrences below carry both, because
/// differentiating their unrolled loops takes the compiler minutes.
struct Jet
{
    float value;
    float3 slope;

    Jet times(Jet other) { return { value * other.value, slope * other.value + value * other.slope }; }
    Jet scaled(float factor) { return { value * factor, slope * factor }; }
    Jet plus(Jet other, float factor) { return { value + factor * other.value, slope + factor * other.slope }; }
}

/// Three columns, each from [0, 1] to [-1, 1], are a direction, of any length. Band l and order m
/// give feature l (l + 1) + m of Count, which is Degree squared.
struct SphericalHarmonics<let Column : int, let Feature : int, let Degree : int, let Count : int> : IEncoding
{
    [ForceInline]
    static Jet[Count] harmonics<let In : int>(__constref Batch<In> x, int lane)
    {
        let v = 2 * float3(x.at[Column][lane], x.at[Column + 1][lane], x.at[Column + 2][lane]) - 1;
        let shrink = rsqrt(max(dot(v, v), 1e-20));
        let unit = v * shrink;
        Jet east = { unit.x, 2 * shrink * (float3(1, 0, 0) - unit.x * unit) };
        Jet north = { unit.y, 2 * shrink * (float3(0, 1, 0) - unit.y * unit) };
        Jet up = { unit.z, 2 * shrink * (float3(0, 0, 1) - unit.z * unit) };

        Jet result[Count];
        // cosine + i sine is (east + i north)^m, times the normalisation of band m.
        Jet cosine = { sqrt(0.25 / kPi), float3(0) }, sine = { 0.0, float3(0) };
        [unroll]
        for (int m = 0; m < Degree; m++)
        {
            Jet before = { 0.0, float3(0) }, legendre = { 1.0, float3(0) };
            [unroll]
            for (int l = m; l < Degree; l++)
            {
                result[l * (l + 1) - m] = legendre.times(sine);
                result[l * (l + 1) + m] = legendre.times(cosine);
                let fall = sqrt(float(l * l - m * m) / abs(float(4 * l * l - 1)));
                let rise = sqrt(float(4 * (l + 1) * (l + 1) - 1) / float((l + 1) * (l + 1) - m * m));
                let next = legendre.times(up).plus(before, -fall).scaled(rise);
                before = legendre;
                legendre = next;
            }
            let factor = -sqrt(float(2 * m + 3) / float(m == 0 ? 1 : 2 * m + 2));
            let turned = cosine.times(east).plus(sine.times(north), -1).scaled(factor);
            sine = sine.times(east).plus(cosine.times(north), 1).scaled(factor);
            cosine = turned;
        }
        return result;
    }

    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let jets = harmonics(x, lane);
            [unroll]
            for (int i = 0; i < Count; i++)
                features.at[Feature + i][lane] = jets[i].value;
        }
    }

    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let jets = harmonics(x, lane);
            var sum = float3(0);
            for (int i = 0; i < Count; i++)
                sum += dFeatures.at[Feature + i][lane] * jets[i].slope;
            for (int axis = 0; axis < 3; axis++)
                dx.at[Column + axis][lane] += sum[axis];
        }
    }

    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let jets = harmonics(x, lane);
            let way = float3(direction.at[Column][lane], direction.at[Column + 1][lane], direction.at[Column + 2][lane]);
            [unroll]
            for (int i = 0; i < Count; i++)
                tangent.at[Feature + i][lane] = dot(jets[i].slope, way);
        }
    }
}
