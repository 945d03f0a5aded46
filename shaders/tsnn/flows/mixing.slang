// What mixes the coordinates between couplings, beyond the permutations in their wiring.

import tsnn.backend;
import tsnn.flows.state;

/// A map with a determinant of 1.
interface IMixing
{
    static uint size();

    static void forward<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state);
    static void inverse<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state);

    /// `inverse`, which also takes the gradient back and, if `Learn`, adds to that of the weights.
    static void backward<let Size : int, let Learn : bool>(
        Weights weights, Accumulator gradients, uint offset, LayerWiring wiring,
        inout FlowState<Size> state, inout FlowState<Size> gradient);
}

struct NoMixing : IMixing
{
    static uint size() { return 0; }

    static void forward<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state) {}
    static void inverse<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state) {}

    static void backward<let Size : int, let Learn : bool>(
        Weights weights, Accumulator gradients, uint offset, LayerWiring wiring,
        inout FlowState<Size> state, inout FlowState<Size> gradient) {}
}

/// The coordinates on the line among those that a layer keeps, or among the others. At most N.
struct MixedHalf<let N : int>
{
    uint indices[N];
    bool isMixed[N];

    static This of(LayerWiring wiring, uint first, uint count)
    {
        This part;
        [unroll]
        for (uint i = 0; i < N; i++)
        {
            let wire = wiring.keptWire(first + min(i, max(count, 1) - 1));
            part.indices[i] = wire.index;
            part.isMixed[i] = i < count && wire.domain == Domain.Line;
        }
        return part;
    }

    /// With zeros for the rest.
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

/// A learned linear map in block LU form: the kept coordinates gain a linear function of the others,
/// and then the others one of the kept. Only coordinates on the line take part. Neither half has
/// more than N.
struct LinearMixing<let N : int> : IMixing
{
    typealias Product = Dense<N, N, false>;

    static uint size() { return 2 * DenseLayout<N, N, false>.kSize; }

    /// Shear 0 moves half 0, the kept coordinates, and shear 1 moves half 1, the others.
    static MixedHalf<N>[2] halvesOf(LayerWiring wiring)
    {
        return { MixedHalf<N>.of(wiring, 0, wiring.kept), MixedHalf<N>.of(wiring, wiring.kept, wiring.heads) };
    }

    static void shearBoth<let Size : int, let Inverse : bool>(Weights weights, uint offset, LayerWiring wiring,
                                                              inout FlowState<Size> state)
    {
        let halves = halvesOf(wiring);
        Batch<N> values[2] = { halves[0].read(state), halves[1].read(state) };
        [unroll]
        for (int turn = 0; turn < 2; turn++)
        {
            let part = Inverse ? 1 - turn : turn;
            let change = Product.forward(weights, offset + part * size() / 2, Tile<N>.fromBatch(values[1 - part]));
            halves[part].add(values[part], Inverse ? -1 : 1, change);
            halves[part].write(values[part], state);
        }
    }

    static void forward<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state)
    {
        shearBoth<Size, false>(weights, offset, wiring, state);
    }

    static void inverse<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state)
    {
        shearBoth<Size, true>(weights, offset, wiring, state);
    }

    static void backward<let Size : int, let Learn : bool>(
        Weights weights, Accumulator gradients, uint offset, LayerWiring wiring,
        inout FlowState<Size> state, inout FlowState<Size> gradient)
    {
        let halves = halvesOf(wiring);
        Batch<N> values[2] = { halves[0].read(state), halves[1].read(state) };
        Batch<N> slopes[2] = { halves[0].read(gradient), halves[1].read(gradient) };
        [unroll]
        for (int part = 1; part >= 0; part--)
        {
            let matrix = offset + part * size() / 2;
            let source = Tile<N>.fromBatch(values[1 - part]);
            let dChange = Tile<N>.fromBatch(slopes[part]);
            var dSource = Tile<N>.zero();
            Product.addInputGradient(weights, matrix, dChange, dSource);
            halves[part].add(values[part], -1, Product.forward(weights, matrix, source));
            halves[1 - part].add(slopes[1 - part], 1, dSource);
            halves[part].write(values[part], state);
            halves[1 - part].write(slopes[1 - part], gradient);
            if (Learn)
                Product.addWeightGradient(gradients, matrix, source, dChange);
        }
    }
}
