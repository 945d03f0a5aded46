// The values of a column that have a probability of their own, such as the zeros of rainfall.
//
// The column's fixed map gives each point a rank from 0 to 1. The ranks are squeezed together to open
// a gap for each mass, as wide as its share. The layers then see an ordinary density, and a draw that
// lands in a gap becomes that gap's value.

import tsnn.flows.marginal;
import tsnn.flows.state;
import tsnn.numerics;
import tsnn.random;

/// The logs of a rank and of one minus it. Together they keep both tails exact.
struct Rank : IDifferentiable
{
    float logBelow, logAbove;
}

/// The rank of a coordinate under its prior, which is close to normal on the line and otherwise uniform.
[Differentiable]
Rank rankOf(float y, bool onLine)
{
    let odds = normalToLogOdds(y).value;
    let unit = clamp(0.5 + y / (2 * kSplineBound), 1e-7, 1 - 1e-7);
    return { select(onLine, -softplus(-odds), log(unit)), select(onLine, -softplus(odds), log(1 - unit)) };
}

/// The coordinate with this rank, and the log of its slope against the rank. A uniform coordinate's
/// slope cancels with its prior, so it is left out.
[Differentiable]
Mapped coordinateOf(Rank rank, bool onLine)
{
    let odds = rank.logBelow - rank.logAbove;
    let normal = logOddsToNormal(odds);
    let logSlope = -normalToLogOdds(normal).logSlope - rank.logBelow - rank.logAbove;
    return { select(onLine, normal, kSplineBound * (2 * logistic(odds) - 1)), select(onLine, logSlope, 0.0) };
}

/// Where a value lies among the masses of its column.
struct Place
{
    /// The total shares of the masses below the value and above it, and that of all other values.
    float below, above, rest;
    /// If the value is a mass, that mass's index in the table. Otherwise zero.
    uint entry;
}

[Differentiable]
float squeezedLog(float logRank, no_diff float gaps, no_diff float rest)
{
    return select(gaps > 0, log(max(gaps, 1e-30) + rest * exp(logRank)), log(rest) + logRank);
}

/// Moves the coordinate of a value that is not a mass, to make room for the gaps.
[Differentiable]
Mapped squeezed(float y, no_diff Place place, bool onLine)
{
    let rank = rankOf(y, onLine);
    Rank moved = { squeezedLog(rank.logBelow, place.below, place.rest), squeezedLog(rank.logAbove, place.above, place.rest) };
    var mapped = coordinateOf(moved, onLine);
    mapped.logSlope += log(place.rest) - coordinateOf(rank, onLine).logSlope;
    return mapped;
}

/// The masses of one column. The host writes their table (flows/_marginals.py).
struct PointMasses
{
    static const uint kEntryWords = 4;

    StructuredBuffer<uint> table;
    /// The entries in `table`, in order of value.
    uint first, end;

    /// From `directory`, the table says where each column's entries begin. It is zero if no column has any.
    static This of(StructuredBuffer<uint> table, uint directory, uint column)
    {
        if (directory == 0)
            return { table, 0, 0 };
        return { table, table[directory + column], table[directory + column + 1] };
    }

    property bool exist { get { return first < end; } }

    float value(uint entry) { return asfloat(table[entry]); }
    /// The rank at which the gap begins.
    float start(uint entry) { return asfloat(table[entry + 1]); }
    float share(uint entry) { return asfloat(table[entry + 2]); }
    /// The log of the share, less the constant that the host adds for this column.
    float logWeight(uint entry) { return asfloat(table[entry + 3]); }

    Place placeOf(Marginal marginal, float x)
    {
        if (marginal.domain == Domain.Circle)
            x -= (marginal.upper - marginal.lower) * floor((x - marginal.lower) / (marginal.upper - marginal.lower));
        Place place = { 0, 0, 1, 0 };
        for (uint entry = first; entry < end; entry += kEntryWords)
        {
            place.below += select(value(entry) < x, share(entry), 0.0);
            place.above += select(value(entry) > x, share(entry), 0.0);
            place.rest -= share(entry);
            place.entry = select(value(entry) == x, entry, place.entry);
        }
        return place;
    }

    /// Takes the raw value `x` through the column's fixed map, and then among the gaps. A mass goes to the
    /// middle of its gap, or to a random place in it if `spread` is not zero.
    Mapped forward(Marginal marginal, float x, uint spread)
    {
        let place = placeOf(marginal, x);
        let onLine = marginal.domain == Domain.Line;
        if (place.entry == 0)
        {
            let open = mapAnyKind(marginal, x);
            let moved = squeezed(open.value, place, onLine);
            return { moved.value, open.logSlope + moved.logSlope };
        }
        let within = spread == 0 ? 0.5 : toUnitInterval(mixedBits(spread + first));
        let unit = clamp(start(place.entry) + within * share(place.entry), 1e-7, 1 - 1e-7);
        let mapped = coordinateOf({ log(unit), log(1 - unit) }, onLine);
        return { mapped.value, mapped.logSlope + logWeight(place.entry) };
    }

    /// The raw value for the coordinate `y`.
    float inverse(Marginal marginal, float y)
    {
        let onLine = marginal.domain == Domain.Line;
        var rank = rankOf(y, onLine);
        let under = max(exp(rank.logBelow), 1e-30);
        let over = max(exp(rank.logAbove), 1e-30);
        float below = 0, above = 0;
        for (uint entry = first; entry < end; entry += kEntryWords)
        {
            if (under < start(entry))
                above += share(entry);
            else if (under > start(entry) + share(entry))
                below += share(entry);
            else
                return value(entry);
        }
        // Only the odds matter from here, so the two logs need not be divided by the share of the rest.
        rank.logBelow += log(max(1 - below / under, 1e-7));
        rank.logAbove += log(max(1 - above / over, 1e-7));
        return unmapAnyKind(marginal, coordinateOf(rank, onLine).value).value;
    }

    /// The gradient at the raw value `x`, given those at the coordinate and at the log slope. At a mass
    /// it is zero.
    float gradient(Marginal marginal, float x, float dCoordinate, float dLogSlope)
    {
        if (exist)
        {
            let place = placeOf(marginal, x);
            if (place.entry != 0)
                return 0;
            var y = diffPair(mapAnyKind(marginal, x).value);
            Mapped dMapped = { dCoordinate, dLogSlope };
            bwd_diff(squeezed)(y, place, marginal.domain == Domain.Line, dMapped);
            dCoordinate = y.d;
        }
        return marginalGradient(marginal, x, dCoordinate, dLogSlope);
    }
}
