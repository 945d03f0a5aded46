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

/// A learned linear map in block LU form: the kept coordinates gain a linear function of the others,
/// and then the others one of the kept. Only coordinates on the line take part. Neither half has
/// more than N.
struct LinearMixing<let N : int> : IMixing
{
    typealias Product = Dense<N, N, false>;

    static uint size() { return 2 * DenseLayout<N, N, false>.kSize; }

    /// Shear 0 moves half 0, the kept coordinates, and shear 1 moves half 1, the others.
    static uint count(LayerWiring wiring, uint part) { return part == 0 ? wiring.kept : wiring.heads; }

    static Wire wire(LayerWiring wiring, uint part, uint i) { return wiring.keptWire(part * wiring.kept + i); }

    static Tile<N> gather<let Size : int>(LayerWiring wiring, uint part, __constref FlowState<Size> state)
    {
        Batch<N> values;
        [unroll]
        for (int i = 0; i < N; i++)
        {
            let source = wire(wiring, part, i < count(wiring, part) ? i : 0);
            let used = i < count(wiring, part) && source.domain == Domain.Line;
            for (int lane = 0; lane < kLanes; lane++)
                values.at[i][lane] = select(used, state.point.at[source.index][lane], 0.0);
        }
        return Tile<N>.fromBatch(values);
    }

    static void add<let Size : int>(LayerWiring wiring, uint part, float sign, Tile<N> change, inout FlowState<Size> state)
    {
        let values = change.toBatch();
        for (uint i = 0; i < count(wiring, part); i++)
        {
            let target = wire(wiring, part, i);
            let factor = sign * float(target.domain == Domain.Line);
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[target.index][lane] += factor * values.at[i][lane];
        }
    }

    static void shear<let Size : int>(Weights weights, uint offset, LayerWiring wiring, uint part, float sign,
                                      inout FlowState<Size> state)
    {
        let change = Product.forward(weights, offset + part * size() / 2, gather(wiring, 1 - part, state));
        add(wiring, part, sign, change, state);
    }

    static void forward<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state)
    {
        [loop]
        for (uint part = 0; part < 2; part++)
            shear(weights, offset, wiring, part, 1, state);
    }

    static void inverse<let Size : int>(Weights weights, uint offset, LayerWiring wiring, inout FlowState<Size> state)
    {
        [loop]
        for (uint part = 2; part-- > 0;)
            shear(weights, offset, wiring, part, -1, state);
    }

    static void backward<let Size : int, let Learn : bool>(
        Weights weights, Accumulator gradients, uint offset, LayerWiring wiring,
        inout FlowState<Size> state, inout FlowState<Size> gradient)
    {
        [loop]
        for (uint part = 2; part-- > 0;)
        {
            let matrix = offset + part * size() / 2;
            let source = gather(wiring, 1 - part, state);
            add(wiring, part, -1, Product.forward(weights, matrix, source), state);
            let dChange = gather(wiring, part, gradient);
            if (Learn)
                Product.addWeightGradient(gradients, matrix, source, dChange);
            var dSource = Tile<N>.zero();
            Product.addInputGradient(weights, matrix, dChange, dSource);
            add(wiring, 1 - part, 1, dSource, gradient);
        }
    }
}
