// A weighted sum of proposals, such as one for each mode of a target.

import tsnn.numerics;
__exported import tsnn.flows.mixture;
__exported import tsnn.sampling.proposal;

/// It has the `score` and `draw` of a `Proposal`. Each member has a broad density of its own.
struct MixedProposal<let Size : int, Layer : IBijection>
{
    typealias State = FlowState<Size>;
    typealias Flows = Mixture<Size, Layer, NormalPrior>;

    Flows flows;
    Defence defence;

    Proposal<Size, Layer> memberAt(uint k) { return { flows.memberAt(k), defence }; }

    /// A state with the same point. It is copied by a loop because NVRTC 12.9 and 13.0 get a plain copy
    /// wrong here: they give it the original's memory, and do not restore its first value for the next member.
    State copyOf(__constref State state)
    {
        var copy = State.begin();
        for (uint i = 0; i < flows.dimCount() + flows.contextCount(); i++)
            copy.point.at[i] = state.point.at[i];
        return copy;
    }

    void score(inout State state)
    {
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] = kLogNothing;
        for (uint k = 0; k < flows.members; k++)
        {
            var own = copyOf(state);
            memberAt(k).score(own);
            let factor = flows.logFactor(k);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let term = Flows.floored(own.logDet[lane]) + factor;
                state.logDet[lane] = select(isFiniteBits(term), Flows.logSum(state.logDet[lane], term), quietNaN());
            }
        }
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] = select(state.logDet[lane] < 0.5 * kLogNothing, asfloat(0xff800000u), state.logDet[lane]);
    }

    /// The first coordinate's random number also picks the member.
    void draw(inout State state)
    {
        var units = copyOf(state);
        float below = 0;
        for (uint k = 0; k < flows.members; k++)
        {
            let member = memberAt(k);
            let share = exp(flows.logShare(k));
            var own = copyOf(units);
            for (int lane = 0; lane < kLanes; lane++)
                own.point.at[0][lane] = clamp((units.point.at[0][lane] - below) / share, kUnitMargin, 1 - kUnitMargin);
            member.flow.mapContext(own);
            member.drawFromUnits(own);
            member.flow.unmapCoordinates(own);
            for (uint i = 0; i < flows.dimCount(); i++)
                for (int lane = 0; lane < kLanes; lane++)
                    state.point.at[i][lane] = select(units.point.at[0][lane] >= below, own.point.at[i][lane], state.point.at[i][lane]);
            below += share;
        }
        score(state);
    }
}
