// A learned linear map of the coordinates.

import tsnn.flows.bijection;

/// One half of the coordinates that are mixed: up to N of a layer's slots, or of its heads. Only
/// coordinates on the whole line take part.
struct MixedHalf<let N : int>
{
    uint indices[N];
    bool isMixed[N];

    static This of(Site site, uint firstWire, uint count)
    {
        This part;
        [unroll]
        for (uint i = 0; i < N; i++)
        {
            Wire wire = { site.table[firstWire + min(i, max(count, 1) - 1)] };
            part.indices[i] = wire.index;
            part.isMixed[i] = i < count && wire.domain == Domain.Line;
        }
        return part;
    }

    /// The values of these coordinates, padded to N rows with zeros.
    Batch<N> read<let Size : int>(__constref FlowState<Size> state)
    {
        Batch<N> values;
        [unroll]
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                values.at[i][lane] = select(isMixed[i], state.point.at[indices[i]][lane], 0.0);
        return values;
    }

    void write<let Size : int>(__constref Batch<N> values, inout FlowState<Size> state)
    {
        [unroll]
        for (int i = 0; i < N; i++)
            if (isMixed[i])
                state.point.at[indices[i]] = values.at[i];
    }

    void add(inout Batch<N> values, float sign, Tile<N> change)
    {
        let changes = change.toBatch();
        [unroll]
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                values.at[i][lane] += select(isMixed[i], sign * changes.at[i][lane], 0.0);
    }
}

/// Block LU form, with a determinant of 1: the slots (half 0) gain a linear function of the heads
/// (half 1), and then the heads one of the slots. Neither half has more than N coordinates.
struct LinearMixing<let N : int> : IBijection
{
    typealias Product = Dense<N, N, false>;

    static MixedHalf<N>[2] halvesOf(Site site)
    {
        return { MixedHalf<N>.of(site, site.slotWires, site.slots), MixedHalf<N>.of(site, site.headWires, site.heads) };
    }

    /// Where the matrix that moves half `part` begins among the weights.
    static uint offsetOf(Site site, int part) { return site.trunkOffset + part * DenseLayout<N, N, false>.kSize; }

    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        let halves = halvesOf(site);
        Batch<N> values[2] = { halves[0].read(state), halves[1].read(state) };
        [unroll]
        for (int turn = 0; turn < 2; turn++)
        {
            let part = Inverse ? 1 - turn : turn;
            let change = Product.forward(site.weights, offsetOf(site, part), Tile<N>.fromBatch(values[1 - part]));
            halves[part].add(values[part], Inverse ? -1 : 1, change);
            halves[part].write(values[part], state);
        }
    }

    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape)
    {
        apply<Size, false>(site, state);
    }

    /// Undoes the shears of the forward map or of the inverse, and takes the gradient along.
    static void undo<let Size : int, let Learn : bool, let OfInverse : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        let halves = halvesOf(site);
        let sign = OfInverse ? -1.0 : 1.0;
        Batch<N> values[2] = { halves[0].read(state), halves[1].read(state) };
        Batch<N> slopes[2] = { halves[0].read(gradient), halves[1].read(gradient) };
        [unroll]
        for (int turn = 0; turn < 2; turn++)
        {
            let part = OfInverse ? turn : 1 - turn;
            let matrix = offsetOf(site, part);
            let source = Tile<N>.fromBatch(values[1 - part]);
            let dChange = Tile<N>.fromBatch(OfInverse ? negated(slopes[part]) : slopes[part]);
            var dSource = Tile<N>.zero();
            Product.addInputGradient(site.weights, matrix, dChange, dSource);
            halves[part].add(values[part], -sign, Product.forward(site.weights, matrix, source));
            halves[1 - part].add(slopes[1 - part], 1, dSource);
            halves[part].write(values[part], state);
            halves[1 - part].write(slopes[1 - part], gradient);
            if (Learn)
                Product.addWeightGradient(gradients, matrix, source, dChange);
        }
    }

    static Batch<N> negated(Batch<N> batch)
    {
        [unroll]
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = -batch.at[i][lane];
        return batch;
    }

    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients)
    {
        undo<Size, Learn, false>(site, state, gradient, gradients);
    }

    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        undo<Size, true, true>(site, state, gradient, gradients);
    }
}
