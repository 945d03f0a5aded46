// Multiresolution grids (Mueller et al., "Instant Neural Graphics Primitives", 2022).

import tsnn.encodings.encoding;

interface IInterpolation
{
    /// The weight of the upper vertex at the fraction `t` of a cell.
    [Differentiable]
    static float blend(float t);

    /// The second derivative of `blend`.
    static float curvature(float t) { return 0; }
}

/// No blending: the grid reads only one corner of a cell.
struct Nearest : IInterpolation
{
    [Differentiable]
    static float blend(float t) { return 0; }
}

struct Linear : IInterpolation
{
    [Differentiable]
    static float blend(float t) { return t; }
}

struct Smoothstep : IInterpolation
{
    [Differentiable]
    static float blend(float t) { return t * t * (3 - 2 * t); }

    override static float curvature(float t) { return 6 - 12 * t; }
}

/// Where a point falls in one level. Points outside [0, 1] count as on its edge.
struct GridPlace<let Dims : int, I : IInterpolation>
{
    uint lower[Dims];
    float fractions[Dims];

    [ForceInline]
    static This of<let In : int>(GridLevel level, __constref Batch<In> x, int column, int lane)
    {
        This place;
        [ForceUnroll]
        for (int axis = 0; axis < Dims; axis++)
        {
            // Adding a half keeps the vertices of different levels from lining up. The clamp is written this
            // way round so that it turns NaN into 0.
            let value = x.at[column + axis][lane];
            let position = select(value > 0, min(value, 1), 0.0) * level.scale + 0.5;
            place.lower[axis] = uint(int(position));
            place.fractions[axis] = position - float(int(position));
        }
        return place;
    }

    /// The index, in the level, of a corner's vertex. Bit `axis` of `corner` picks the upper side.
    uint vertex(GridLevel level, int corner)
    {
        const uint primes[2] = { 2654435761u, 805459861u };
        // One formula serves both kinds of level, as a hashed one has strides of zero.
        let isHashed = level.resolution == 0;
        uint dense = lower[0], toCorner = corner & 1, hashed = 0, stride = 1;
        [ForceUnroll]
        for (int axis = 1; axis < Dims; axis++)
        {
            let prime = select(isHashed, primes[axis - 1], 0u);
            stride *= level.resolution;
            dense += lower[axis] * stride;
            toCorner += (corner >> axis & 1) * stride;
            hashed ^= lower[axis] * prime + (corner >> axis & 1) * prime;
        }
        return ((settled(dense) + toCorner) ^ hashed) & select(isHashed, level.mask, ~0u);
    }
}

/// A grid of `Levels` levels, which begin at index `FirstLevel` of `Grids.levels`. Each vertex has `Each`
/// features.
struct Grid<let Column : int, let Dims : int, let Feature : int, let FirstLevel : int, let Levels : int,
            let Each : int, let Corners : int, I : IInterpolation> : IEncoding
{
    typealias Place = GridPlace<Dims, I>;
    /// A vertex's features are stored in this many cells of two values. With an odd number of features, half
    /// of the last cell is unused.
    static const int kPairs = (Each + 1) / 2;
    /// Two members of a team share out the corners. Those that differ in the first axis are close in
    /// memory, and reach it in one request when they belong to neighbouring threads.
    static const int kSharers = Corners > 1 && kTeam > 1 ? 2 : 1;
    static const int kOwnCorners = Corners / kSharers;
    /// In a team of two threads, each thread's corners come in twos that lie one row of the grid apart.
    static const int kJoined = kTeam == 2 && kOwnCorners > 1 ? 2 : 1;

    static int ownCorner(int index) { return index * kSharers + teamMember() % kSharers; }

    static uint cell(GridLevel level, Place place, int corner, int pair)
    {
        return level.table.first + place.vertex(level, corner) * kPairs + pair;
    }

    static float2 pairOf<let Out : int>(__constref Batch<Out> features, int index, int pair, int lane)
    {
        let first = Feature + index * Each + 2 * pair;
        return float2(features.at[first][lane], 2 * pair + 1 < Each ? features.at[min(first + 1, Out - 1)][lane] : 0);
    }

    static void encode<let In : int, let Out : int>(Grids grids, __constref Batch<In> x, inout Batch<Out> features)
    {
        [unroll]
        for (int i = 0; i < Levels * kPairs; i++)
        {
            let level = grids.level(FirstLevel + i / kPairs);
            // Finding all the cells before loading any lets the loads overlap.
            uint cells[kOwnCorners][kLanes];
            float shares[Dims][kLanes];
            locate(level, x, i % kPairs, cells, shares);
            CellPair values[kOwnCorners][kLanes];
            [unroll]
            for (int corner = 0; corner < kOwnCorners; corner++)
                for (int lane = 0; lane < kLanes; lane++)
                    values[corner][lane] = grids.cells.loadPair(cells[corner][lane]);
            let first = Feature + i / kPairs * Each + i % kPairs * 2;
            for (int lane = 0; lane < kLanes; lane++)
            {
                let sum = interpolate(values, shares, lane);
                features.at[first][lane] = sum.x;
                if (i % kPairs * 2 + 1 < Each)
                    features.at[min(first + 1, Out - 1)][lane] = sum.y;
            }
        }
    }

    /// It blends from the last axis to the first, so that the result does not depend on the team's size.
    [ForceInline]
    static float2 interpolate(__constref CellPair values[kOwnCorners][kLanes], __constref float shares[Dims][kLanes], int lane)
    {
        CellPair pairs[kOwnCorners];
        [ForceUnroll]
        for (int corner = 0; corner < kOwnCorners; corner++)
            pairs[corner] = values[corner][lane];
        [ForceUnroll]
        for (int upper = kOwnCorners - 1; upper > 0; upper--)
        {
            let bit = upper >= 4 ? 2 : upper >= 2 ? 1 : 0;
            let lower = upper - (1 << bit);
            pairs[lower] = blend(pairs[lower], pairs[upper], shares[bit + kSharers - 1][lane]);
        }
        if (kSharers > 1)
            pairs[0] = blend(fromMember(pairs[0], 0), fromMember(pairs[0], 1), shares[0][lane]);
        return toFloats(pairs[0]);
    }

    override static void expect<let In : int>(Grids grids, __constref Batch<In> x)
    {
        for (int i = 0; i < Levels; i++)
        {
            let level = grids.level(FirstLevel + i);
            if (level.table.first + level.table.count <= kCachedCells)
                continue;
            uint cells[kOwnCorners][kLanes];
            float shares[Dims][kLanes];
            locate(level, x, 0, cells, shares);
            for (int corner = 0; corner < kOwnCorners; corner++)
                grids.cells.expect(cells[corner]);
        }
    }

    /// `shares` are the weights of the upper side along each axis.
    static void locate<let In : int>(GridLevel level, __constref Batch<In> x, int pair,
                                     out uint cells[kOwnCorners][kLanes], out float shares[Dims][kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let place = Place.of(level, x, Column, lane);
            [ForceUnroll]
            for (int corner = 0; corner < kOwnCorners; corner++)
                cells[corner][lane] = cell(level, place, ownCorner(corner), pair);
            [ForceUnroll]
            for (int axis = 0; axis < Dims; axis++)
                shares[axis][lane] = I.blend(place.fractions[axis]);
        }
    }

    /// The derivative of each of `shares` along its axis. It is zero outside [0, 1].
    static void slopesOf<let In : int>(GridLevel level, __constref Batch<In> x, out float slopes[Dims][kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            let place = Place.of(level, x, Column, lane);
            [ForceUnroll]
            for (int axis = 0; axis < Dims; axis++)
            {
                var t = diffPair(place.fractions[axis]);
                bwd_diff(I.blend)(t, select(abs(x.at[Column + axis][lane] - 0.5) <= 0.5, level.scale, 0.0));
                slopes[axis][lane] = t.d;
            }
        }
    }

    /// The derivative of a pair of a level's features along each axis.
    static void differentiate<let In : int>(Grids grids, GridLevel level, __constref Batch<In> x, int pair,
                                            out float derivatives[Dims][2][kLanes])
    {
        uint cells[kOwnCorners][kLanes];
        float shares[Dims][kLanes], slopes[Dims][kLanes];
        locate(level, x, pair, cells, shares);
        slopesOf(level, x, slopes);
        CellPair values[kOwnCorners][kLanes];
        [unroll]
        for (int corner = 0; corner < kOwnCorners; corner++)
            for (int lane = 0; lane < kLanes; lane++)
                values[corner][lane] = grids.cells.loadPair(cells[corner][lane]);
        [unroll]
        for (int axis = 0; axis < Dims; axis++)
            for (int lane = 0; lane < kLanes; lane++)
            {
                var sum = float2(0);
                [ForceUnroll]
                for (int corner = 0; corner < kOwnCorners; corner++)
                    sum += weightAlong(axis, ownCorner(corner), shares, lane) * toFloats(values[corner][lane]);
                derivatives[axis][0][lane] = slopes[axis][lane] * sumOverSharers(sum.x);
                derivatives[axis][1][lane] = slopes[axis][lane] * sumOverSharers(sum.y);
            }
    }

    [ForceInline]
    static float sumOverSharers(float own) { return kSharers > 1 ? fromMember(own, 0) + fromMember(own, 1) : own; }

    static void addInputGradient<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<Out> dFeatures, inout Batch<In> dx)
    {
        var point = afresh(x);
        [unroll]
        for (int i = 0; i < Levels * kPairs; i++)
        {
            float derivatives[Dims][2][kLanes];
            differentiate(grids, grids.level(FirstLevel + i / kPairs), point, i % kPairs, derivatives);
            [unroll]
            for (int axis = 0; axis < Dims; axis++)
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let dPair = pairOf(dFeatures, i / kPairs, i % kPairs, lane);
                    dx.at[Column + axis][lane] += dPair.x * derivatives[axis][0][lane] + dPair.y * derivatives[axis][1][lane];
                }
        }
    }

    static void encodeTangent<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref Batch<In> direction, inout Batch<Out> tangent)
    {
        var point = afresh(x);
        [unroll]
        for (int i = 0; i < Levels * kPairs; i++)
        {
            float derivatives[Dims][2][kLanes];
            differentiate(grids, grids.level(FirstLevel + i / kPairs), point, i % kPairs, derivatives);
            let first = Feature + i / kPairs * Each + i % kPairs * 2;
            [unroll]
            for (int side = 0; side < min(2, Each - i % kPairs * 2); side++)
                for (int lane = 0; lane < kLanes; lane++)
                {
                    float sum = 0;
                    [ForceUnroll]
                    for (int axis = 0; axis < Dims; axis++)
                        sum += direction.at[Column + axis][lane] * derivatives[axis][side][lane];
                    tangent.at[first + side][lane] = sum;
                }
        }
    }

    static void addCurvature<let In : int, let Out : int>(
        Grids grids, __constref Batch<In> x, __constref TangentGradient<In, Out> tangent, inout Batch<In> dx)
    {
        for (int i = 0; i < Levels * kPairs; i++)
        {
            let level = grids.level(FirstLevel + i / kPairs);
            uint cells[kOwnCorners][kLanes];
            float shares[Dims][kLanes], slopes[Dims][kLanes];
            locate(level, x, i % kPairs, cells, shares);
            slopesOf(level, x, slopes);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let place = Place.of(level, x, Column, lane);
                let dPair = pairOf(tangent.dFeatures, i / kPairs, i % kPairs, lane);
                for (int axis = 0; axis < Dims; axis++)
                {
                    let isInside = abs(x.at[Column + axis][lane] - 0.5) <= 0.5;
                    let curvature = select(isInside, I.curvature(place.fractions[axis]) * level.scale * level.scale, 0.0);
                    float sum = 0;
                    for (int corner = 0; corner < kOwnCorners; corner++)
                    {
                        let pull = dot(dPair, grids.cells.load(cells[corner][lane]));
                        for (int other = 0; other < Dims; other++)
                            sum += pull * tangent.direction.at[Column + other][lane] * weightAlong(axis, ownCorner(corner), shares, lane, other) *
                                   select(other == axis, curvature, slopes[axis][lane] * slopes[other][lane]);
                    }
                    dx.at[Column + axis][lane] += sumOverSharers(sum);
                }
            }
        }
    }

    override static void learn<let In : int, let Out : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures)
    {
        var point = afresh(x);
        [unroll]
        for (int i = 0; i < Levels * kPairs; i++)
        {
            let level = grids.level(FirstLevel + i / kPairs);
            uint cells[kOwnCorners][kLanes];
            float shares[Dims][kLanes];
            locate(level, point, i % kPairs, cells, shares);
            [unroll]
            for (int corner = 0; corner < kOwnCorners; corner += kJoined)
            {
                float2 sums[kJoined][kLanes];
                [unroll]
                for (int j = 0; j < kJoined; j++)
                    for (int lane = 0; lane < kLanes; lane++)
                        sums[j][lane] = weightOf(ownCorner(corner + j), shares, lane) * pairOf(dFeatures, i / kPairs, i % kPairs, lane);
                if (kJoined == 2 && level.resolution != 0 &&
                    addedJoined(gradients, level.table, firstSample, cells[corner][0], level.resolution * kPairs,
                                sums[0][0], sums[kJoined - 1][0]))
                    continue;
                [unroll]
                for (int j = 0; j < kJoined; j++)
                    if (teamMember() < kSharers)
                        gradients.add(level.table, i % kPairs * Corners + ownCorner(corner + j), firstSample,
                                      cells[corner + j], sums[j]);
            }
        }
    }

    override static void learnWithTangents<let In : int, let Out : int, let Count : int>(
        Grids grids, CellGradients gradients, uint firstSample, __constref Batch<In> x, __constref Batch<Out> dFeatures,
        __constref TangentGradient<In, Out> tangents[Count])
    {
        var point = afresh(x);
        [unroll]
        for (int i = 0; i < Levels * kPairs; i++)
        {
            let level = grids.level(FirstLevel + i / kPairs);
            uint cells[kOwnCorners][kLanes];
            float shares[Dims][kLanes], slopes[Dims][kLanes];
            locate(level, point, i % kPairs, cells, shares);
            slopesOf(level, point, slopes);
            // The gradient at the derivatives of the pair with respect to the shares.
            float2 pulls[Dims][kLanes] = {};
            [unroll]
            for (int j = 0; j < Count * Dims; j++)
                for (int lane = 0; lane < kLanes; lane++)
                    pulls[j % Dims][lane] += slopes[j % Dims][lane] * tangents[j / Dims].direction.at[Column + j % Dims][lane] *
                                             pairOf(tangents[j / Dims].dFeatures, i / kPairs, i % kPairs, lane);
            [unroll]
            for (int corner = 0; corner < kOwnCorners; corner++)
            {
                float2 sums[kLanes];
                for (int lane = 0; lane < kLanes; lane++)
                {
                    var sum = weightOf(ownCorner(corner), shares, lane) * pairOf(dFeatures, i / kPairs, i % kPairs, lane);
                    [ForceUnroll]
                    for (int axis = 0; axis < Dims; axis++)
                        sum += weightAlong(axis, ownCorner(corner), shares, lane) * pulls[axis][lane];
                    sums[lane] = sum;
                }
                if (teamMember() < kSharers)
                    gradients.add(level.table, i % kPairs * Corners + ownCorner(corner), firstSample, cells[corner], sums);
            }
        }
    }

    /// The derivative of `weightOf` with respect to one of the shares, and to that of any other axis `across`.
    [ForceInline]
    static float weightAlong(int along, int corner, __constref float shares[Dims][kLanes], int lane, int across = -1)
    {
        float weight = 1;
        [ForceUnroll]
        for (int axis = 0; axis < Dims; axis++)
        {
            let isUpper = (corner >> axis & 1) != 0;
            weight *= select(axis == along || axis == across, select(isUpper, 1.0, -1.0), select(isUpper, shares[axis][lane], 1 - shares[axis][lane]));
        }
        return weight;
    }

    [ForceInline]
    static float weightOf(int corner, __constref float shares[Dims][kLanes], int lane)
    {
        float weight = 1;
        [ForceUnroll]
        for (int axis = 0; axis < Dims; axis++)
            weight *= (corner >> axis & 1) != 0 ? shares[axis][lane] : 1 - shares[axis][lane];
        return weight;
    }
}
