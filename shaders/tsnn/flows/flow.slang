// A density over rows: a fixed map of each column, then layers, then a prior.

import tsnn.flows.point_masses;
import tsnn.numerics;
import tsnn.random;
__exported import tsnn.flows.bijection;
__exported import tsnn.flows.distribution;
__exported import tsnn.flows.prior;

/// A flow loops over the rows of its table at run time, so the code does not grow with the layers.
struct Flow<let Size : int, Layer : IBijection, Prior : IPrior> : IDistribution<Size>
{
    typealias State = FlowState<Size>;

    Weights weights;
    /// A row of `rowWords` for each layer from `firstLayer`, and one at `endLayer` for the prior.
    StructuredBuffer<uint> wires;
    /// From `firstMarginal`: those of the coordinates, then those of the context.
    StructuredBuffer<Marginal> marginals;
    uint dims;
    uint contextDims;
    uint rowWords;
    uint firstLayer, endLayer;
    uint firstMarginal;
    /// How many weights to prefetch before a pass: those up to the end of the first network.
    uint firstCount;

    uint dimCount() { return dims; }
    uint contextCount() { return contextDims; }
    Marginal marginalOf(uint column) { return marginals[firstMarginal + column]; }
    Site siteOf(uint layer) { return Site.read(weights, wires, layer, rowWords, dims); }
    bool isOnLine(uint column) { return marginalOf(column).domain == Domain.Line; }
    /// The second word of the prior's row says where the point masses are listed.
    PointMasses massesOf(uint column) { return PointMasses.of(wires, wires[endLayer * rowWords + 1], column); }

    bool isPointMass(uint column, float x)
    {
        let masses = massesOf(column);
        return masses.exist && masses.placeOf(marginalOf(column), x).entry != 0;
    }

    void expectTables()
    {
        expectElements(marginals, firstMarginal, dims + contextDims);
        expectElements(wires, firstLayer * rowWords, min((endLayer + 1 - firstLayer) * rowWords, 4096));
    }

    void expectFirstWeights() { expectWeights(weights, 0, firstCount); }

    // The stages of a pass

    /// Takes the raw context through its marginal maps. One that is not finite makes the density NaN.
    void mapContext(inout State state)
    {
        float ignored[kLanes] = state.logDet;
        for (uint i = dims; i < dims + contextDims; i++)
        {
            float values[kLanes] = state.point.at[i];
            for (int lane = 0; lane < kLanes; lane++)
                state.logDet[lane] += select(isFiniteBits(values[lane]), 0.0, quietNaN());
            marginalOf(i).mapLanes<false>(values, ignored);
            state.point.at[i] = values;
        }
    }

    /// Takes raw coordinates through their marginal maps. The log determinant becomes -infinity
    /// outside the bounds, and NaN for a value that is not finite.
    void mapCoordinates(inout State state)
    {
        for (uint i = 0; i < dims; i++)
        {
            let marginal = marginalOf(i);
            float values[kLanes] = state.point.at[i];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let penalty = select(marginal.excludes(values[lane]), asfloat(0xff800000u), 0.0);
                state.logDet[lane] += select(isFiniteBits(values[lane]), penalty, quietNaN());
                values[lane] = select(penalty < 0, clamp(values[lane], marginal.lower, marginal.upper), values[lane]);
            }
            let masses = massesOf(i);
            if (!masses.exist)
                marginal.mapLanes<false>(values, state.logDet);
            for (int lane = 0; lane < kLanes && masses.exist; lane++)
            {
                let mapped = masses.forward(marginal, values[lane], state.spread[lane]);
                values[lane] = mapped.value;
                state.logDet[lane] += mapped.logSlope;
            }
            state.point.at[i] = values;
        }
    }

    /// With point masses, this leaves no log density. The caller must score the points for that.
    void unmapCoordinates(inout State state)
    {
        for (uint i = 0; i < dims; i++)
        {
            float values[kLanes] = state.point.at[i];
            let masses = massesOf(i);
            if (!masses.exist)
                marginalOf(i).mapLanes<true>(values, state.logDet);
            for (int lane = 0; lane < kLanes && masses.exist; lane++)
                values[lane] = masses.inverse(marginalOf(i), values[lane]);
            state.point.at[i] = values;
        }
    }

    void toLatent(inout State state)
    {
        for (uint layer = firstLayer; layer < endLayer; layer++)
            Layer.apply<Size, false>(siteOf(layer), state);
    }

    /// Undoes the layers from the last down to `stop`.
    void fromLatent(inout State state, uint stop)
    {
        for (uint layer = endLayer; layer-- > stop;)
            Layer.apply<Size, true>(siteOf(layer), state);
    }

    void addLogPrior(inout State latent)
    {
        let site = siteOf(endLayer);
        for (uint i = 0; i < dims; i++)
            if (isOnLine(i))
                for (int lane = 0; lane < kLanes; lane++)
                    latent.logDet[lane] += Prior.logDensity(site, latent.point.at[i][lane]);
    }

    void drawLatent(inout State state, DrawKey key)
    {
        let site = siteOf(endLayer);
        for (uint i = 0; i < dims; i++)
        {
            let onLine = isOnLine(i);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let words = randomWords(key.key, key.first + lane, i);
                state.point.at[i][lane] = select(onLine, Prior.draw(site, words), kSplineBound * (2 * toUnitInterval(words.z) - 1));
            }
        }
    }

    /// The latent coordinate that a random number from 0 to 1 draws.
    float latentAt(uint column, float u)
    {
        let unit = clamp(u, kUnitMargin, 1 - kUnitMargin);
        return isOnLine(column) ? Prior.quantile(siteOf(endLayer), unit) : kSplineBound * (2 * unit - 1);
    }

    /// Latent coordinates with a uniform prior are from 0 to 1 outside the kernels.
    void rescaleUniform<let ToUnit : bool>(inout State state)
    {
        let scale = ToUnit ? 0.5 / kSplineBound : 2 * kSplineBound;
        for (uint i = 0; i < dims; i++)
            if (!isOnLine(i))
                for (int lane = 0; lane < kLanes; lane++)
                    state.point.at[i][lane] = state.point.at[i][lane] * scale + (ToUnit ? 0.5 : -kSplineBound);
    }

    /// Draws latent points and undoes every layer, but not the marginal maps. `logDet` holds the log
    /// density up to there.
    void drawThroughLayers(inout State state, DrawKey key)
    {
        mapContext(state);
        drawLatent(state, key);
        addLogPrior(state);
        fromLatent(state, firstLayer);
    }

    /// The gradient, at the layers' first input, of the sum of `factors` times the log density.
    State backward<let Learn : bool>(inout State latent, float factors[kLanes], FlowTape tape, Accumulator gradients)
    {
        let site = siteOf(endLayer);
        State gradient;
        gradient.logDet = factors;
        for (uint i = 0; i < dims + contextDims; i++)
        {
            let pulls = i < dims && isOnLine(i);
            for (int lane = 0; lane < kLanes; lane++)
                gradient.point.at[i][lane] = select(pulls, factors[lane] * Prior.slope(site, latent.point.at[i][lane]), 0.0);
        }
        for (uint layer = endLayer; layer-- > firstLayer;)
            Layer.backward<Size, Learn>(siteOf(layer), latent, gradient, tape, gradients);
        return gradient;
    }

    /// Lowers the `factors` of points that lie far out in the latent space, and returns by how much.
    [ForceInline]
    float[kLanes] shrinkOutliers(__constref State latent, inout float factors[kLanes])
    {
        let reach = Prior.outlierDistance(siteOf(endLayer));
        float farthest[kLanes], counted[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            farthest[lane] = reach;
        for (uint i = 0; i < dims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                farthest[lane] = max(abs(latent.point.at[i][lane]), farthest[lane]);
        for (int lane = 0; lane < kLanes; lane++)
        {
            counted[lane] = (reach / farthest[lane]) * (reach / farthest[lane]);
            factors[lane] *= counted[lane];
        }
        return counted;
    }

    /// Adds the weights' gradients for the draws that `drawThroughLayers` left in `state`, given the
    /// gradient at their raw values and at their log densities. An overflow makes `losses` NaN.
    void backwardOfDraws(inout State state, inout State gradient, inout float losses[kLanes], Accumulator gradients)
    {
        float largest[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            largest[lane] = max(abs(gradient.logDet[lane]), kGradientLimit);
        for (uint i = 0; i < dims; i++)
        {
            float slopes[kLanes] = gradient.point.at[i];
            marginalOf(i).backwardOfInverse(state.point.at[i], slopes, gradient.logDet);
            gradient.point.at[i] = slopes;
            for (int lane = 0; lane < kLanes; lane++)
                largest[lane] = max(abs(slopes[lane]), largest[lane]);
        }
        // A steep target must not overflow half precision, so a sample's gradient is scaled down whole.
        for (uint i = 0; i < dims + contextDims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                gradient.point.at[i][lane] = i < dims ? gradient.point.at[i][lane] * (kGradientLimit / largest[lane]) : 0;
        for (int lane = 0; lane < kLanes; lane++)
            gradient.logDet[lane] *= kGradientLimit / largest[lane];
        for (uint layer = firstLayer; layer < endLayer; layer++)
            Layer.backwardOfInverse<Size>(siteOf(layer), state, gradient, gradients);
        markOverflow(gradient, dims + contextDims, losses);
    }

    // IDistribution

    /// Besides the log density, this leaves the latent point in `state`.
    void score(inout State state)
    {
        mapContext(state);
        mapCoordinates(state);
        toLatent(state);
        addLogPrior(state);
        rescaleUniform<true>(state);
    }

    void draw(inout State state, DrawKey key)
    {
        drawThroughLayers(state, key);
        unmapCoordinates(state);
    }

    void record(inout State state, FlowTape tape)
    {
        mapContext(state);
        mapCoordinates(state);
        for (uint layer = firstLayer; layer < endLayer; layer++)
            Layer.record<Size>(siteOf(layer), state, tape);
        addLogPrior(state);
    }

    float[kLanes] learn(__constref State raw, inout State latent, float factors[kLanes], FlowTape tape,
                        Accumulator gradients)
    {
        var counted = shrinkOutliers(latent, factors);
        var gradient = backward<true>(latent, factors, tape, gradients);
        markOverflow(gradient, dims + contextDims, counted);
        return counted;
    }

    Batch<Size> pointGradient<let Learn : bool>(__constref State raw, inout State latent, float factors[kLanes],
                                                FlowTape tape, Accumulator gradients)
    {
        var gradient = backward<Learn>(latent, factors, tape, gradients);
        for (uint i = 0; i < dims; i++)
        {
            let masses = massesOf(i);
            for (int lane = 0; lane < kLanes; lane++)
                gradient.point.at[i][lane] =
                    masses.gradient(marginalOf(i), raw.point.at[i][lane], gradient.point.at[i][lane], factors[lane]);
        }
        backwardOfContext(raw, gradient);
        return gradient.point;
    }

    /// Takes the gradient at the context back through its marginal maps, to the values in `raw`.
    void backwardOfContext(__constref State raw, inout State gradient)
    {
        for (uint i = dims; i < dims + contextDims; i++)
            for (int lane = 0; lane < kLanes; lane++)
                gradient.point.at[i][lane] = marginalGradient(marginalOf(i), raw.point.at[i][lane], gradient.point.at[i][lane], 0);
    }

    /// Undoes the marginal maps of the draws that `drawThroughLayers` left in `state`, and puts their
    /// raw context beside them.
    State finishDraws(__constref State state, __constref State context)
    {
        var draws = state;
        unmapCoordinates(draws);
        for (uint i = dims; i < dims + contextDims; i++)
            draws.point.at[i] = context.point.at[i];
        return draws;
    }

    float[kLanes] learnFromDraws<Loss : IPointLoss>(Loss loss, __constref State context, DrawKey key,
                                                    float mask[kLanes], FlowTape tape, Accumulator gradients)
    {
        var state = context;
        drawThroughLayers(state, key);
        var draws = finishDraws(state, context);
        State gradient;
        var losses = loss.evaluate<Size>(draws, draws.logDet, gradient);
        weigh<Size>(mask, dims, losses, gradient);
        backwardOfDraws(state, gradient, losses, gradients);
        return losses;
    }
}

/// Multiplies a loss and its gradient by `shares`. A share of zero also removes a NaN.
void weigh<let Size : int>(float shares[kLanes], uint dims, inout float losses[kLanes], inout FlowState<Size> gradient)
{
    for (uint i = 0; i < dims; i++)
        for (int lane = 0; lane < kLanes; lane++)
            gradient.point.at[i][lane] = select(shares[lane] > 0, shares[lane] * gradient.point.at[i][lane], 0.0);
    for (int lane = 0; lane < kLanes; lane++)
    {
        gradient.logDet[lane] = select(shares[lane] > 0, shares[lane] * gradient.logDet[lane], 0.0);
        losses[lane] = select(shares[lane] > 0, shares[lane] * losses[lane], 0.0);
    }
}
