// A weighted sum of proposals, such as one for each mode of a target.

import tsnn.random;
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

    void score(inout State state)
    {
        var totals = Flows.noTerms();
        for (uint k = 0; k < flows.members; k++)
        {
            var own = state;
            memberAt(k).score(own);
            flows.addTerm(k, own.logDet, totals);
        }
        state.logDet = Flows.logDensities(totals);
    }

    /// The first coordinate's random number also picks the member.
    void draw(inout State state)
    {
        let units = state;
        float below = 0;
        for (uint k = 0; k < flows.members; k++)
        {
            let member = memberAt(k);
            let share = exp(flows.logShare(k));
            var own = units;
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
