// A fixed linear map of the coordinates. It is in float32 on every device, so that it can undo a
// correlation that is too tight for half precision.

import tsnn.flows.bijection;

/// z = W (x - mean), for a lower triangular W. In place of slots, its row of the table holds the log
/// determinant, the mean, and the rows of W up to the diagonal.
struct Whitening : IBijection
{
    static float number(Site site, uint index) { return asfloat(site.table[site.slotWires + index]); }
    static float mean(Site site, uint i) { return number(site, 1 + i); }
    static float entry(Site site, uint i, uint j) { return number(site, 1 + site.heads + i * (i + 1) / 2 + j); }

    /// Multiplies by W in place, or by its inverse. `Transposed` does so with the transpose.
    static void multiply<let Size : int, let Inverse : bool, let Transposed : bool>(Site site, inout FlowState<Size> state)
    {
        let dims = site.heads;
        for (uint turn = 0; turn < dims; turn++)
        {
            let i = Inverse == Transposed ? dims - 1 - turn : turn;
            float others[kLanes] = {};
            for (uint j = Transposed ? i + 1 : 0; j < (Transposed ? dims : i); j++)
            {
                let factor = Transposed ? entry(site, j, i) : entry(site, i, j);
                for (int lane = 0; lane < kLanes; lane++)
                    others[lane] += factor * state.point.at[j][lane];
            }
            let diagonal = entry(site, i, i);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let own = state.point.at[i][lane];
                state.point.at[i][lane] = Inverse ? (own - others[lane]) / diagonal : diagonal * own + others[lane];
            }
        }
    }

    static void shift<let Size : int>(Site site, float sign, inout FlowState<Size> state)
    {
        for (uint i = 0; i < site.heads; i++)
        {
            let change = sign * mean(site, i);
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[i][lane] = clamp(state.point.at[i][lane] + change, -kCoordinateLimit, kCoordinateLimit);
        }
    }

    static void move<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        if (!Inverse)
            shift<Size>(site, -1, state);
        multiply<Size, Inverse, false>(site, state);
        if (Inverse)
            shift<Size>(site, 1, state);
    }

    static void apply<let Size : int, let Inverse : bool>(Site site, inout FlowState<Size> state)
    {
        move<Size, Inverse>(site, state);
        let logDeterminant = number(site, 0);
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] += logDeterminant;
    }

    static void record<let Size : int>(Site site, inout FlowState<Size> state, FlowTape tape)
    {
        apply<Size, false>(site, state);
    }

    static void backward<let Size : int, let Learn : bool>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, FlowTape tape, Accumulator gradients)
    {
        move<Size, true>(site, state);
        multiply<Size, false, true>(site, gradient);
    }

    static void backwardOfInverse<let Size : int>(
        Site site, inout FlowState<Size> state, inout FlowState<Size> gradient, Accumulator gradients)
    {
        move<Size, false>(site, state);
        multiply<Size, true, true>(site, gradient);
    }
}
