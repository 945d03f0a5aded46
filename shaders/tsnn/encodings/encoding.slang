// The interface of encodings, and the two that are built from others.

__exported import tsnn.backend;
import tsnn.encodings.scalar;

/// One level of a grid. `table` has the cells of its vertices.
struct GridLevel
{
    CellTable table;
    float scale;
    /// Vertices along an axis, or zero if they are hashed into the table.
    uint resolution;
    /// One less than the vertices that a hashed table has room for, a power of two.
    uint mask;
}

/// The trained values of all the grids in an encoding.
struct Grids
{
    CellValues cells;
    /// Each level takes two entries. Looking up a point needs only the first of them.
    StructuredBuffer<uint4> levels;
#if defined(TSNN_HELD_WORDS)
    /// A copy of `levels` among a kernel's arguments, which it reads without waiting for memory.
    uint held[TSNN_HELD_WORDS];

    uint4 row(int index) { return uint4(held[4 * index], held[4 * index + 1], held[4 * index + 2], held[4 * index + 3]); }
#else
    uint4 row(int index) { return levels[index]; }
#endif

    GridLevel level(int index)
    {
        let lookup = row(2 * index);
        let list = row(2 * index + 1);
        return { { lookup.x, list.x, list.y, list.z }, asfloat(lookup.y), lookup.z, lookup.w };
    }
}

/// What a backward pass found for a tangent that went through an encoding. See nn/tangents.slang.
struct TangentGradient<let In : int, let Out : int>
{
    /// The tangent of the inputs.
    Batch<In> direction;
    /// The gradient at the tangent of the features.
    Batch<Out> dFeatures;
}

/// Reads some columns of `x`, which are in [0, 1], and writes some of the features. Which ones is
/// part of its type, so that encodings compose without copying.
interface IEncoding
{
    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features);

    /// A hint that this thread will encode `x` next.
    static void expect<let In : int>(Grids grids, __constref Batch<In> x) {}

    /// Adds the gradient at its columns to `dx`.
    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx);

    /// Writes the derivative of its features as `x` moves along `direction`.
    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent);

    /// Adds to `dx` the gradient that reaches `x` through the result of `encodeTangent`.
    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx);

    /// Adds to the gradient of its trained values, if it has any.
    static void learn<let In : int, let Out : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures) {}

    /// Takes the place of `learn` when the loss also depends on tangents.
    static void learnWithTangents<let In : int, let Out : int, let Count : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures,
        __constref TangentGradient<In, Out> tangents[Count]) {}
}

[Differentiable]
float featureOf<E : IScalarEncoding>(float x, int index) { return E.feature(x, index); }

[Differentiable]
float slopeOfFeature<E : IScalarEncoding>(float x, int index) { return fwd_diff(featureOf<E>)(diffPair(x, 1.0), index).d; }

/// Applies the scalar encoding `E` to `Columns` columns, each of which gives `Each` features.
struct PerColumn<let Column : int, let Columns : int, let Feature : int, let Each : int, E : IScalarEncoding> : IEncoding
{
    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features)
    {
        [unroll]
        for (int i = 0; i < Columns * Each; i++)
            for (int lane = 0; lane < kLanes; lane++)
                features.at[Feature + i][lane] = E.feature(x.at[Column + i / Each][lane], i % Each);
    }

    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx)
    {
        [unroll]
        for (int i = 0; i < Columns * Each; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                var input = diffPair(x.at[Column + i / Each][lane]);
                bwd_diff(E.feature)(input, i % Each, dFeatures.at[Feature + i][lane]);
                dx.at[Column + i / Each][lane] += input.d;
            }
    }

    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent)
    {
        [unroll]
        for (int i = 0; i < Columns * Each; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                // A derivative of one number is the same forwards and backwards.
                var input = diffPair(x.at[Column + i / Each][lane]);
                bwd_diff(E.feature)(input, i % Each, direction.at[Column + i / Each][lane]);
                tangent.at[Feature + i][lane] = input.d;
            }
    }

    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx)
    {
        for (int i = 0; i < Columns * Each; i++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                let column = Column + i / Each;
                let curvature = fwd_diff(slopeOfFeature<E>)(diffPair(x.at[column][lane], tangent.direction.at[column][lane]), i % Each).d;
                dx.at[column][lane] += curvature * tangent.dFeatures.at[Feature + i][lane];
            }
    }
}

struct Both<First : IEncoding, Second : IEncoding> : IEncoding
{
    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features)
    {
        First.encode(grids, x, features);
        Second.encode(grids, x, features);
    }

    override static void expect<let In : int>(Grids grids, __constref Batch<In> x)
    {
        First.expect(grids, x);
        Second.expect(grids, x);
    }

    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx)
    {
        First.addInputGradient(grids, x, dFeatures, dx);
        Second.addInputGradient(grids, x, dFeatures, dx);
    }

    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent)
    {
        First.encodeTangent(grids, x, direction, tangent);
        Second.encodeTangent(grids, x, direction, tangent);
    }

    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx)
    {
        First.addCurvature(grids, x, tangent, dx);
        Second.addCurvature(grids, x, tangent, dx);
    }

    override static void learn<let In : int, let Out : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures)
    {
        First.learn(grids, gradients, firstSample, x, dFeatures);
        Second.learn(grids, gradients, firstSample, x, dFeatures);
    }

    override static void learnWithTangents<let In : int, let Out : int, let Count : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures,
        __constref TangentGradient<In, Out> tangents[Count])
    {
        First.learnWithTangents(grids, gradients, firstSample, x, dFeatures, tangents);
        Second.learnWithTangents(grids, gradients, firstSample, x, dFeatures, tangents);
    }
}
