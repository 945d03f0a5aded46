// A weighted sum of flows, with learned weights.
//
// A network needs every thread of a group, so every sample passes through every member.

import tsnn.numerics;
import tsnn.random;
__exported import tsnn.flows.flow;

/// The log of a density of zero, for sums in which an infinity would give a NaN.
static const float kLogNothing = -3e38;

struct Mixture<let Size : int, Layer : IBijection, Prior : IPrior> : IDistribution<Size>
{
    typealias State = FlowState<Size>;
    typealias Member = Flow<Size, Layer, Prior>;

    /// The first member. The others share its buffers.
    Member first;
    uint members;
    /// From here `wires` has three words for each member: its first layer, its end layer, and the
    /// constant of its log density less the model's.
    uint memberTable;
    /// Where the logs of the members' shares are among the weights. They are not normalised.
    uint logitOffset;

    uint dimCount() { return first.dims; }
    uint contextCount() { return first.contextDims; }
    Marginal marginalOf(uint column) { return first.marginalOf(column); }
    bool isPointMass(uint column, float x) { return first.isPointMass(column, x); }
    void expectTables() { first.expectTables(); }
    void expectFirstWeights() { first.expectFirstWeights(); }

    Member memberAt(uint k)
    {
        var member = first;
        member.firstLayer = first.wires[memberTable + 3 * k];
        member.endLayer = first.wires[memberTable + 3 * k + 1];
        member.firstMarginal = k * (first.dims + first.contextDims);
        return member;
    }

    float logit(uint k) { return first.weights.values[(logitOffset + k) / 4][k % 4]; }

    float logShare(uint k)
    {
        float total = kLogNothing;
        for (uint i = 0; i < members; i++)
            total = logSum(total, logit(i));
        return logit(k) - total;
    }

    /// What turns a member's `logDet` into its term of the mixture.
    float logFactor(uint k) { return logShare(k) + asfloat(first.wires[memberTable + 3 * k + 2]); }

    static float logSum(float a, float b) { return max(a, b) + log(1 + exp(-min(abs(a - b), 80))); }

    /// Replaces minus infinity by `kLogNothing`, and leaves a NaN as it is.
    static float floored(float logDet) { return select(asuint(logDet) == 0xff800000u, kLogNothing, logDet); }

    /// Unlike a flow's `score`, this leaves the point as it was.
    void score(inout State state)
    {
        float totals[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            totals[lane] = kLogNothing;
        for (uint k = 0; k < members; k++)
        {
            var own = state;
            memberAt(k).score(own);
            let factor = logFactor(k);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let term = floored(own.logDet[lane]) + factor;
                totals[lane] = select(isFiniteBits(term), logSum(totals[lane], term), quietNaN());
            }
        }
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] = select(totals[lane] < 0.5 * kLogNothing, asfloat(0xff800000u), totals[lane]);
    }

    /// The member that `u`, a random number from 0 to 1, picks. It rescales `u` to be uniform from 0 to
    /// 1 again, so that it can be reused.
    uint pickMember(inout float u)
    {
        uint k = 0;
        for (; k + 1 < members && u > exp(logShare(k)); k++)
            u -= exp(logShare(k));
        u /= exp(logShare(k));
        return k;
    }

    void draw(inout State state, DrawKey key)
    {
        var context = state;
        float picks[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            picks[lane] = toUnitInterval(randomWords(key.key, key.first + lane, first.dims).z);
        float below = 0;
        for (uint k = 0; k < members; k++)
        {
            var own = context;
            memberAt(k).draw(own, key);
            for (uint i = 0; i < first.dims; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    state.point.at[i][lane] = select(picks[lane] > below, own.point.at[i][lane], state.point.at[i][lane]);
            below += exp(logShare(k));
        }
        score(state);
    }

    /// The tape has room for one member, so `learn` records each again.
    void record(inout State state, FlowTape tape) { score(state); }

    /// Records member k at `raw`. Returns its part of the density `total`, from 0 to 1.
    float[kLanes] recordMember(uint k, __constref State raw, __constref State total, out State latent, FlowTape tape)
    {
        latent = raw;
        memberAt(k).record(latent, tape);
        let factor = logFactor(k);
        float parts[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            let logPart = floored(latent.logDet[lane]) + factor - floored(total.logDet[lane]);
            parts[lane] = select(logPart > -80, exp(clamp(logPart, -80, 0)), 0.0);
        }
        return parts;
    }

    void addLogitGradient(uint k, float slopes[kLanes], Accumulator gradients)
    {
        float sum = 0;
        for (int lane = 0; lane < kLanes; lane++)
            sum += slopes[lane];
        addOverGroup(gradients, logitOffset + k, sum);
    }

    /// Returns member k's factors and, if `Learn`, adds the gradient of its logit.
    float[kLanes] shareOut<let Learn : bool>(uint k, float parts[kLanes], float factors[kLanes], Accumulator gradients)
    {
        let share = exp(logShare(k));
        float own[kLanes], slopes[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            own[lane] = factors[lane] * parts[lane];
            slopes[lane] = own[lane] - factors[lane] * share;
        }
        if (Learn)
            addLogitGradient(k, slopes, gradients);
        return own;
    }

    float[kLanes] learn(__constref State raw, inout State total, float factors[kLanes], FlowTape tape, Accumulator gradients)
    {
        float counted[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            counted[lane] = 0;
        for (uint k = 0; k < members; k++)
        {
            State latent;
            let parts = recordMember(k, raw, total, latent, tape);
            let own = memberAt(k).learn(raw, latent, shareOut<true>(k, parts, factors, gradients), tape, gradients);
            for (int lane = 0; lane < kLanes; lane++)
                counted[lane] += parts[lane] * own[lane];
        }
        return counted;
    }

    Batch<Size> pointGradient<let Learn : bool>(__constref State raw, inout State total, float factors[kLanes],
                                                FlowTape tape, Accumulator gradients)
    {
        Batch<Size> sums = {};
        for (uint k = 0; k < members; k++)
        {
            State latent;
            let parts = recordMember(k, raw, total, latent, tape);
            let own = memberAt(k).pointGradient<Learn>(raw, latent, shareOut<Learn>(k, parts, factors, gradients), tape, gradients);
            for (uint i = 0; i < first.dims + first.contextDims; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    sums.at[i][lane] += select(parts[lane] > 0, own.at[i][lane], 0.0);
        }
        return sums;
    }

    /// The choice of a member has no gradient, so each member draws, and counts by its share.
    float[kLanes] learnFromDraws<Loss : IPointLoss>(Loss loss, __constref State context, DrawKey key,
                                                    float mask[kLanes], FlowTape tape, Accumulator gradients)
    {
        float means[kLanes], slopes[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            means[lane] = 0;
        for (uint k = 0; k < members; k++)
        {
            let member = memberAt(k);
            var state = context;
            member.drawThroughLayers(state, key);
            var draws = member.finishDraws(state, context);
            draws.logDet = context.logDet;
            var total = draws;
            score(total);

            State gradient;
            var losses = loss.evaluate<Size>(draws, total.logDet, gradient);
            float shares[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
                shares[lane] = mask[lane] * exp(logShare(k));
            weigh<Size>(shares, first.dims, losses, gradient);
            let throughDensity = pointGradient<true>(draws, total, gradient.logDet, tape, gradients);
            for (uint i = 0; i < first.dims; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    gradient.point.at[i][lane] += throughDensity.at[i][lane];
            gradient.logDet = State.begin().logDet;
            member.backwardOfDraws(state, gradient, losses, gradients);
            addLogitGradient(k, losses, gradients);
            for (int lane = 0; lane < kLanes; lane++)
                means[lane] += losses[lane];
        }
        for (uint k = 0; k < members; k++)
        {
            for (int lane = 0; lane < kLanes; lane++)
                slopes[lane] = -exp(logShare(k)) * means[lane];
            addLogitGradient(k, slopes, gradients);
        }
        return means;
    }
}
