// The fixed map of one column, between the data and a flow's layers.

import tsnn.batch;
import tsnn.flows.transform;
import tsnn.numerics;

/// The greatest distance from the centre, in widths. Farther points count as this far, so that their
/// density stays finite.
static const float kFarthest = 1e18;
/// A point on a bound counts as this far inside it, in log odds.
static const float kSmallestGap = 1e-6;

enum MarginalKind : uint
{
    /// `gain asinh(z) + bias`: Johnson's SU transform (Biometrika 36, 1949). It is linear near the
    /// centre and logarithmic far from it, which tames skew and outliers.
    Free,
    /// `Free`, then the map that takes a normal cut off at the bounds to the coordinate's prior.
    Truncated,
    /// `gain z + bias`, wrapped on a circle.
    Linear,
}

/// Close to logit(Phi(u)) for the normal distribution function Phi, and invertible in closed form.
[Differentiable]
Mapped normalToLogOdds(float u)
{
    let square = 8 / kPi + 0.25 * u * u;
    return { u * sqrt(square), log((square + 0.25 * u * u) * rsqrt(square)) };
}

[Differentiable]
float logOddsToNormal(float odds)
{
    return odds * rsqrt(4 / kPi + 0.5 * sqrt(64 / (kPi * kPi) + odds * odds));
}

struct Marginal
{
    MarginalKind kind;
    Domain domain;
    /// z = (x - centre) / width. The centre is a sum, to keep the digits of a float64.
    float centreHigh, centreLow;
    float inverseWidth;
    float gain, bias;
    /// The bounds on x, or the ends of its period.
    float lower, upper;
    /// For `Truncated`: the bounds in log odds, and what centres the log odds between them.
    float lowOdds, highOdds, oddsShift;
    /// The step that a rounded column's values are spread over in training.
    float jitter;

    /// The log slope leaves out its constant terms, which the host adds in float64.
    [Differentiable]
    [NoDiffThis]
    Mapped forward<let Kind : MarginalKind>(float x)
    {
        let z = clamp((x - centreHigh - centreLow) * inverseWidth, -kFarthest, kFarthest);
        if (Kind == MarginalKind.Linear)
        {
            let u = gain * z + bias;
            return { u - no_diff wholeTurns(u, domain), 0.0 };
        }
        let side = no_diff select(z < 0, -1.0, 1.0);
        let hypotenuse = sqrt(1 + z * z);
        let u = side * gain * log(side * z + hypotenuse) + bias;
        if (Kind == MarginalKind.Free)
            return { u, -log(hypotenuse) };
        let open = normalToLogOdds(u);
        let inside = clamp(open.value, lowOdds + kSmallestGap, highOdds - kSmallestGap);
        let odds = inside + log((1 - exp(min(lowOdds - inside, -kSmallestGap))) /
                                (1 - exp(min(inside - highOdds, -kSmallestGap))));
        var mapped = fromOdds(odds);
        mapped.logSlope += open.logSlope - log(hypotenuse);
        return mapped;
    }

    /// The coordinate for the log odds between the bounds, and its slope against the open log odds.
    [Differentiable]
    [NoDiffThis]
    Mapped fromOdds(float odds)
    {
        let stretch = softplus(lowOdds - odds) + softplus(odds - highOdds);
        let centred = odds + oddsShift;
        let normal = logOddsToNormal(centred);
        let onLine = float(domain == Domain.Line);
        let logSlope = -onLine * normalToLogOdds(normal).logSlope -
                       (1 - onLine) * (softplus(centred) + softplus(-centred));
        return { onLine * normal + (1 - onLine) * kSplineBound * (2 * logistic(centred) - 1), stretch + logSlope };
    }

    [Differentiable]
    [NoDiffThis]
    Mapped inverse<let Kind : MarginalKind>(float y)
    {
        float u = y, logSlope = 0;
        if (Kind == MarginalKind.Truncated)
        {
            let edge = kSplineBound * kSmallestGap / 16;
            let uniformOdds = log(max(kSplineBound + y, edge) / max(kSplineBound - y, edge));
            let normalOdds = normalToLogOdds(clamp(y, -1e6, 1e6)).value;
            let odds = select(domain == Domain.Line, normalOdds, uniformOdds) - oddsShift;
            // log(e^odds + e^low) - log(1 + e^(odds - high)), without cancellation at any size.
            u = logOddsToNormal(clamp(odds, lowOdds, highOdds) + softplus(-abs(odds - lowOdds)) -
                                softplus(-abs(odds - highOdds)));
            logSlope = fromOdds(odds).logSlope + normalToLogOdds(u).logSlope;
        }
        float z = (u - bias) / gain;
        if (Kind != MarginalKind.Linear)
        {
            let growth = exp(clamp(z, -log(2 * kFarthest), log(2 * kFarthest)));
            z = 0.5 * (growth - 1 / growth);
            logSlope -= log(0.5 * (growth + 1 / growth));
        }
        return { clamp(z / inverseWidth + centreLow + centreHigh, lower, upper), logSlope };
    }

    /// Maps a column of a thread's samples in place, and adds to their log determinants.
    void mapLanes<let Inverse : bool>(inout float values[kLanes], inout float logDet[kLanes])
    {
        if (kind == MarginalKind.Free)
            mapLanesAs<Inverse, MarginalKind.Free>(values, logDet);
        else if (kind == MarginalKind.Truncated)
            mapLanesAs<Inverse, MarginalKind.Truncated>(values, logDet);
        else
            mapLanesAs<Inverse, MarginalKind.Linear>(values, logDet);
    }

    void mapLanesAs<let Inverse : bool, let Kind : MarginalKind>(inout float values[kLanes], inout float logDet[kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            Mapped mapped;
            if (Inverse)
                mapped = inverse<Kind>(values[lane]);
            else
                mapped = forward<Kind>(values[lane]);
            values[lane] = mapped.value;
            logDet[lane] += mapped.logSlope;
        }
    }

    /// Takes `slopes` from the data's side to the layers', where the points were `values`.
    void backwardOfInverse(float values[kLanes], inout float slopes[kLanes], float logDetSlopes[kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            var y = diffPair(values[lane]);
            Mapped dMapped = { slopes[lane], logDetSlopes[lane] };
            bwd_diff(unmapAnyKind)(this, y, dMapped);
            slopes[lane] = y.d;
        }
    }

    bool excludes(float x) { return (domain != Domain.Circle) & ((x < lower) | (x > upper)); }

    /// `x` moved within its rounding step by `draw` in (0, 1], and reflected at the bounds.
    float jittered(float x, float draw)
    {
        let moved = x + jitter * (draw - 0.5);
        let overshoot = max(moved - upper, 0) + min(moved - lower, 0);
        return moved - float(domain != Domain.Circle) * 2 * overshoot;
    }
}

[Differentiable]
Mapped mapAnyKind(no_diff Marginal marginal, float x)
{
    if (marginal.kind == MarginalKind.Free)
        return marginal.forward<MarginalKind.Free>(x);
    if (marginal.kind == MarginalKind.Truncated)
        return marginal.forward<MarginalKind.Truncated>(x);
    return marginal.forward<MarginalKind.Linear>(x);
}

[Differentiable]
Mapped unmapAnyKind(no_diff Marginal marginal, float y)
{
    if (marginal.kind == MarginalKind.Free)
        return marginal.inverse<MarginalKind.Free>(y);
    if (marginal.kind == MarginalKind.Truncated)
        return marginal.inverse<MarginalKind.Truncated>(y);
    return marginal.inverse<MarginalKind.Linear>(y);
}

/// The gradient at x, given those at the mapped coordinate and at the log slope.
float marginalGradient(Marginal marginal, float x, float dCoordinate, float dLogSlope)
{
    var input = diffPair(x);
    Mapped dMapped = { dCoordinate, dLogSlope };
    bwd_diff(mapAnyKind)(marginal, input, dMapped);
    return input.d;
}
