// A flow with its marginal maps and its prior: a density over rows of data.

import tsnn.flows.marginal;
import tsnn.numerics;
import tsnn.random;
__exported import tsnn.flows.coupling;
__exported import tsnn.rows;

/// Beyond this many standard deviations a latent coordinate pulls on the weights as if its prior
/// had power-law tails. One wild row then cannot distort the bulk.
static const float kOutlierDistance = 10;

struct Density<let Size : int, Flow : IFlow<Size>>
{
    typealias State = FlowState<Size>;

    Flow flow;
    /// Those of the coordinates, then those of the context.
    StructuredBuffer<Marginal> marginals;
    uint dims;
    uint contextDims;

    static State begin()
    {
        State state;
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] = 0;
        return state;
    }

    /// Puts raw values from `source` at `state.point.at[first]` and after.
    static void read(inout State state, uint first, uint count, InputRows source, uint rows[kLanes])
    {
        for (uint i = 0; i < count; i++)
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[first + i][lane] = source.get(rows[lane], i);
    }

    /// Takes the raw context through its marginal maps. One that is not finite makes the density NaN.
    void mapContext(inout State state)
    {
        float ignored[kLanes] = state.logDet;
        for (uint i = dims; i < dims + contextDims; i++)
        {
            float values[kLanes] = state.point.at[i];
            for (int lane = 0; lane < kLanes; lane++)
                state.logDet[lane] += select(isFiniteBits(values[lane]), 0.0, quietNaN());
            marginals[i].mapLanes<false>(values, ignored);
            state.point.at[i] = values;
        }
    }

    /// Takes raw coordinates through their marginal maps. The log determinant becomes -infinity
    /// outside the bounds, and NaN for a value that is not finite.
    void mapCoordinates(inout State state)
    {
        for (uint i = 0; i < dims; i++)
        {
            let marginal = marginals[i];
            float values[kLanes] = state.point.at[i];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let penalty = select(marginal.excludes(values[lane]), asfloat(0xff800000u), 0.0);
                state.logDet[lane] += select(isFiniteBits(values[lane]), penalty, quietNaN());
                values[lane] = select(penalty < 0, clamp(values[lane], marginal.lower, marginal.upper), values[lane]);
            }
            marginal.mapLanes<false>(values, state.logDet);
            state.point.at[i] = values;
        }
    }

    void unmapCoordinates(inout State state)
    {
        for (uint i = 0; i < dims; i++)
        {
            float values[kLanes] = state.point.at[i];
            marginals[i].mapLanes<true>(values, state.logDet);
            state.point.at[i] = values;
        }
    }

    /// 1 for a coordinate with a normal prior, 0 for one with a uniform prior.
    float isNormal(uint coordinate) { return float(marginals[coordinate].domain == Domain.Line); }

    /// Adds the log density of the prior, less its constant, to `logDet`.
    void addLogPrior(inout State latent)
    {
        for (uint i = 0; i < dims; i++)
        {
            let factor = 0.5 * isNormal(i);
            for (int lane = 0; lane < kLanes; lane++)
                latent.logDet[lane] -= factor * latent.point.at[i][lane] * latent.point.at[i][lane];
        }
    }

    /// Draws from the prior. `firstDraw` numbers the first lane among all the draws with this key.
    void drawLatent(inout State state, uint2 key, uint firstDraw)
    {
        for (uint i = 0; i < dims; i++)
        {
            let normal = isNormal(i) > 0;
            for (int lane = 0; lane < kLanes; lane++)
            {
                let words = randomWords(key, firstDraw + lane, i);
                state.point.at[i][lane] = select(normal, toNormal(words.z, words.w),
                                                 kSplineBound * (2 * toUnitInterval(words.z) - 1));
            }
        }
    }

    /// Shrinks the weights of samples whose latent points are wild outliers.
    void tameOutliers(__constref State latent, inout float weights[kLanes])
    {
        float farthest[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            farthest[lane] = kOutlierDistance;
        for (uint i = 0; i < dims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                farthest[lane] = max(abs(latent.point.at[i][lane]), farthest[lane]);
        for (int lane = 0; lane < kLanes; lane++)
            weights[lane] *= (kOutlierDistance / farthest[lane]) * (kOutlierDistance / farthest[lane]);
    }

    /// The gradient, at the latent side, of the sum of `factors` times the log density.
    State latentGradient(__constref State latent, float factors[kLanes])
    {
        State gradient;
        gradient.logDet = factors;
        for (uint i = 0; i < dims + contextDims; i++)
        {
            let pull = i < dims ? -isNormal(i) : 0;
            for (int lane = 0; lane < kLanes; lane++)
                gradient.point.at[i][lane] = pull * factors[lane] * latent.point.at[i][lane];
        }
        return gradient;
    }

    /// Adds the gradient of the sum of `weights` times minus the log density, for a `latent` state
    /// that `flow.record` left. Returns those terms, with NaN where the gradient overflowed.
    float[kLanes] learn(inout State latent, float weights[kLanes], FlowTape tape, uint firstSample,
                        Accumulator gradients)
    {
        tameOutliers(latent, weights);
        addLogPrior(latent);
        float losses[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            weights[lane] = -weights[lane];
            losses[lane] = weights[lane] * latent.logDet[lane];
        }
        var gradient = latentGradient(latent, weights);
        flow.backward<true>(latent, gradient, tape, firstSample, gradients);
        // An overflow anywhere in the backward pass reaches the inputs' gradient.
        for (uint i = 0; i < dims + contextDims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                losses[lane] = select(isFiniteBits(gradient.point.at[i][lane]), losses[lane], quietNaN());
        return losses;
    }
}
