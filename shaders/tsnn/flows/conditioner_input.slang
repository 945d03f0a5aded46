// Gathers and encodes the inputs of a coupling layer's network.

import tsnn.encodings.scalar;
import tsnn.flows.state;
import tsnn.numerics;

/// A conditioner, which is a coupling's network, sees its inputs softly clipped to this size, so that
/// far tails cannot overflow it.
static const float kConditionerLimit = 8;

interface IConditionerInput<let N : int>
{
    static Batch<N> gather<let Size : int>(Site site, __constref FlowState<Size> state);

    /// Carries `dInputs` back to the values that the network read, and adds it to `gradient`.
    static void backward<let Size : int>(Site site, __constref Batch<N> dInputs, __constref FlowState<Size> state,
                                         inout FlowState<Size> gradient);
}

/// Each of up to `Slots` values gives `Features` inputs: itself, then its encoding.
/// N is Slots times Features.
struct ConditionerInput<let Slots : int, let Features : int, let N : int, E : IScalarEncoding> : IConditionerInput<N>
{
    [Differentiable]
    static float seen(float x, View view)
    {
        let angle = x * (kPi / kSplineBound) + float(view == View.Cosine) * (kPi / 2);
        return float(view == View.Plain) * softClip(x, kConditionerLimit) +
               float(view == View.Cosine || view == View.Sine) * 2 * sin(angle);
    }

    [Differentiable]
    static float feature(float value, int index)
    {
        return E.feature(0.5 + value / (2 * kSplineBound), index);
    }

    static Batch<N> gather<let Size : int>(Site site, __constref FlowState<Size> state)
    {
        Batch<N> inputs;
        [unroll]
        for (int slot = 0; slot < Slots; slot++)
        {
            let used = float(slot < site.slots);
            let wire = site.slotWire(min(slot, max(site.slots, 1) - 1));
            for (int lane = 0; lane < kLanes; lane++)
            {
                let value = select(used > 0, seen(state.point.at[wire.index][lane], wire.view), 0.0);
                inputs.at[slot * Features][lane] = value;
                [ForceUnroll]
                for (int i = 1; i < Features; i++)
                    inputs.at[slot * Features + i][lane] = used * feature(value, i - 1);
            }
        }
        return inputs;
    }

    static void backward<let Size : int>(Site site, __constref Batch<N> dInputs,
                                         __constref FlowState<Size> state, inout FlowState<Size> gradient)
    {
        // Slots are handled a few at a time, so that the work on one need not wait for the one before.
        static const int kRun = Slots < 4 ? Slots : 4;
        for (int first = 0; first < Slots && first < site.slots; first += kRun)
        {
            Wire wires[kRun];
            float slopes[kRun][kLanes];
            [unroll]
            for (int i = 0; i < kRun; i++)
            {
                let slot = min(first + i, Slots - 1);
                wires[i] = site.slotWire(min(slot, site.slots - 1));
                for (int lane = 0; lane < kLanes; lane++)
                    slopes[i][lane] = slopeAt(state.point.at[wires[i].index][lane], wires[i].view, dInputs, slot, lane);
            }
            [unroll]
            for (int i = 0; i < kRun; i++)
                for (int lane = 0; lane < kLanes; lane++)
                    gradient.point.at[wires[i].index][lane] += select(first + i < site.slots, slopes[i][lane], 0.0);
        }
    }

    /// The gradient at the value that a slot sees.
    [ForceInline]
    static float slopeAt(float value, View view, __constref Batch<N> dInputs, int slot, int lane)
    {
        float dSeen = dInputs.at[slot * Features][lane];
        [ForceUnroll]
        for (int i = 1; i < Features; i++)
        {
            var input = diffPair(seen(value, view));
            bwd_diff(feature)(input, i - 1, dInputs.at[slot * Features + i][lane]);
            dSeen += input.d;
        }
        var x = diffPair(value);
        bwd_diff(seen)(x, view, dSeen);
        return x.d;
    }
}
