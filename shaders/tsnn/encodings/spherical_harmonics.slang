// Real spherical harmonics of a direction, with the Condon-Shortley sign.

import tsnn.encodings.encoding;
import tsnn.numerics;

/// A number with its derivatives. The recurrences below carry those along, because differentiating their
/// unrolled loops takes the compiler minutes.
interface IJet
{
    static This constant(float value);
    This times(This other);
    This scaled(float factor);
    This plus(This other, float factor);
}

/// A number with its gradient in three variables.
struct Jet : IJet
{
    float value;
    float3 slope;

    static Jet constant(float value) { return { value, float3(0) }; }
    Jet times(Jet other) { return { value * other.value, slope * other.value + value * other.slope }; }
    Jet scaled(float factor) { return { value * factor, slope * factor }; }
    Jet plus(Jet other, float factor) { return { value + factor * other.value, slope + factor * other.slope }; }
}

/// A jet, and how it changes as the variables move in some direction.
struct MovingJet : IJet
{
    Jet at, change;

    static MovingJet constant(float value) { return { Jet.constant(value), Jet.constant(0) }; }
    MovingJet times(MovingJet other) { return { at.times(other.at), change.times(other.at).plus(at.times(other.change), 1) }; }
    MovingJet scaled(float factor) { return { at.scaled(factor), change.scaled(factor) }; }
    MovingJet plus(MovingJet other, float factor) { return { at.plus(other.at, factor), change.plus(other.change, factor) }; }
}

/// The component along `axis` of the unit vector for the columns `x`, which move along `way`.
[ForceInline]
MovingJet componentOf(float3 x, float3 axis, float3 way)
{
    let v = 2 * x - 1;
    let shrink = rsqrt(max(dot(v, v), 1e-20));
    let unit = v * shrink;
    let turn = 2 * shrink * (way - dot(unit, way) * unit);
    Jet at = { dot(unit, axis), 2 * shrink * (axis - dot(unit, axis) * unit) };
    return { at, { dot(turn, axis), -2 * shrink * (dot(unit, way) * at.slope + dot(turn, axis) * unit + at.value * turn) } };
}

/// Three columns, each from [0, 1] to [-1, 1], are a direction, of any length. Band l and order m
/// give feature l (l + 1) + m of Count, which is Degree squared.
struct SphericalHarmonics<let Column : int, let Feature : int, let Degree : int, let Count : int> : IEncoding
{
    [ForceInline]
    static float3 columnsOf<let In : int>(__constref Batch<In> x, int lane)
    {
        return float3(x.at[Column][lane], x.at[Column + 1][lane], x.at[Column + 2][lane]);
    }

    [ForceInline]
    static Jet[Count] harmonics<let In : int>(__constref Batch<In> x, int lane)
    {
        let v = columnsOf(x, lane);
        return harmonicsOf(componentOf(v, float3(1, 0, 0), 0).at, componentOf(v, float3(0, 1, 0), 0).at, componentOf(v, float3(0, 0, 1), 0).at);
    }

    [ForceInline]
    static J[Count] harmonicsOf<J : IJet>(J east, J north, J up)
    {
        J result[Count];
        // cosine + i sine is (east + i north)^m, times the normalisation of band m.
        J cosine = J.constant(sqrt(0.25 / kPi)), sine = J.constant(0);
        [unroll]
        for (int m = 0; m < Degree; m++)
        {
            J before = J.constant(0), legendre = J.constant(1);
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
            let way = columnsOf(direction, lane);
            [unroll]
            for (int i = 0; i < Count; i++)
                tangent.at[Feature + i][lane] = dot(jets[i].slope, way);
        }
    }

    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let v = columnsOf(x, lane);
            let way = columnsOf(tangent.direction, lane);
            let jets = harmonicsOf(componentOf(v, float3(1, 0, 0), way), componentOf(v, float3(0, 1, 0), way), componentOf(v, float3(0, 0, 1), way));
            for (int i = 0; i < Count; i++)
                for (int axis = 0; axis < 3; axis++)
                    dx.at[Column + axis][lane] += tangent.dFeatures.at[Feature + i][lane] * jets[i].change.slope[axis];
        }
    }
}
