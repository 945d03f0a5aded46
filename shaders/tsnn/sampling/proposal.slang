// A flow mixed with a broad, fixed density, so that no region is lost (Hesterberg's defensive mixture).

import tsnn.numerics;
import tsnn.random;
import tsnn.sampling.sphere;
__exported import tsnn.flows.flow;
__exported import tsnn.sampling.unit_points;

/// The broad density is uniform on an interval, and logistic with this scale on the line.
static const float kBroadScale = 1.2;

struct Proposal<let Size : int, Layer : IBijection>
{
    typealias State = FlowState<Size>;

    Flow<Size, Layer, NormalPrior> flow;
    /// The broad density's share, below 1.
    float defensive;

    /// Draws the rows from `first`. Their coordinates are those between the marginal maps and the
    /// layers.
    void draw(inout State state, UnitPoints points, uint first)
    {
        for (uint i = 0; i < flow.dims; i++)
        {
            let words = points.coordinate(i, first);
            for (int lane = 0; lane < kLanes; lane++)
                state.point.at[i][lane] = toUnitInterval(words[lane]);
        }
        drawFromUnits(state);
    }

    /// The same for coordinates that hold random numbers from 0 to 1. The first also picks the
    /// component, which stratifies that choice.
    void drawFromUnits(inout State state)
    {
        let picks = state.point.at[0];
        var broad = state.point;
        for (uint i = 0; i < flow.dims; i++)
        {
            let cut = i == 0 ? defensive : 0;
            float units[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let u = state.point.at[i][lane];
                units[lane] = clamp(select(u < cut, u / max(cut, 1e-30), (u - cut) / (1 - cut)), kUnitMargin, 1 - kUnitMargin);
                broad.at[i][lane] = kSplineBound * (2 * units[lane] - 1);
                state.point.at[i][lane] = broad.at[i][lane];
            }
            if (flow.isOnLine(i))
                for (int lane = 0; lane < kLanes; lane++)
                {
                    broad.at[i][lane] = kBroadScale * log(units[lane] / (1 - units[lane]));
                    state.point.at[i][lane] = normalQuantile(units[lane]);
                }
        }
        let logDet = state.logDet;
        flow.fromLatent(state, 0);
        state.logDet = logDet;
        for (uint i = 0; i < flow.dims; i++)
        {
            // Keep the point off the bounds, where a target may be singular.
            let limit = flow.isOnLine(i) ? kCoordinateLimit : kSplineBound * (1 - 2 * kUnitMargin);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let isBroad = picks[lane] < defensive;
                state.point.at[i][lane] = clamp(select(isBroad, broad.at[i][lane], state.point.at[i][lane]), -limit, limit);
            }
        }
    }

    /// Adds the mixture's log density, less the prior's constant, to `logDet`. The points stay.
    void addLogDensity(inout State state)
    {
        var latent = state;
        float broad[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            latent.logDet[lane] = log(1 - defensive);
            broad[lane] = select(defensive > 0, log(max(defensive, 1e-30)), -1e30);
        }
        flow.toLatent(latent);
        flow.addLogPrior(latent);
        for (uint i = 0; i < flow.dims; i++)
            if (flow.isOnLine(i))
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let t = state.point.at[i][lane] / kBroadScale;
                    broad[lane] += log(sqrt(2 * kPi) / kBroadScale) + t - 2 * softplus(t);
                }
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] += max(latent.logDet[lane], broad[lane]) + softplus(-abs(latent.logDet[lane] - broad[lane]));
    }
}

/// Sets a state's two coordinates to the places of the directions in the first columns of `source`.
void readDirections<let Size : int>(inout FlowState<Size> state, InputRows source, uint rows[kLanes])
{
    for (int lane = 0; lane < kLanes; lane++)
    {
        let place = placeOf(float3(source.get(rows[lane], 0), source.get(rows[lane], 1), source.get(rows[lane], 2)));
        state.point.at[0][lane] = place.x;
        state.point.at[1][lane] = place.y;
    }
}
