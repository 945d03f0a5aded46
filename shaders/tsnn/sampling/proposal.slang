// A flow mixed with a broad, fixed density, so that no region is lost (Hesterberg's defensive mixture).

import tsnn.numerics;
import tsnn.random;
import tsnn.sampling.sphere;
__exported import tsnn.flows.flow;
__exported import tsnn.sampling.unit_points;

/// The broad density is uniform on an interval, and logistic with this scale on the line.
static const float kBroadScale = 1.2;
/// The standard deviation of a latent coordinate that strays.
static const float kStrayScale = 2.5;

/// How a proposal's draws go beyond its flow's.
struct Defence
{
    /// The broad density's share, below 1.
    float broad;
    /// The chance that a latent coordinate on the line strays. Such a draw follows a thin ridge past
    /// its learnt end, where no draw of the broad density would land.
    float stray;
}

struct Proposal<let Size : int, Layer : IBijection>
{
    typealias State = FlowState<Size>;

    Flow<Size, Layer, NormalPrior> flow;
    Defence defence;

    /// Leaves the log density of raw points, less the model's constant, in `logDet`.
    void score(inout State state)
    {
        flow.mapContext(state);
        flow.mapCoordinates(state);
        addLogDensity(state);
    }

    /// Turns coordinates that hold random numbers from 0 to 1 into raw points, and scores them.
    void draw(inout State state)
    {
        flow.mapContext(state);
        drawFromUnits(state);
        addLogDensity(state);
        flow.unmapCoordinates(state);
    }

    /// Turns such numbers into coordinates between the marginal maps and the layers. The first also
    /// picks the flow or the broad density, which stratifies that choice.
    void drawFromUnits(inout State state)
    {
        let picks = state.point.at[0];
        var broad = state.point;
        for (uint i = 0; i < flow.dims; i++)
        {
            let cut = i == 0 ? defence.broad : 0;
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
                    let strays = units[lane] < defence.stray;
                    let unit = select(strays, units[lane] / max(defence.stray, 1e-30), (units[lane] - defence.stray) / (1 - defence.stray));
                    state.point.at[i][lane] = select(strays, kStrayScale, 1.0) * normalQuantile(clamp(unit, kUnitMargin, 1 - kUnitMargin));
                }
        }
        let logDet = state.logDet;
        flow.fromLatent(state, flow.firstLayer);
        state.logDet = logDet;
        for (uint i = 0; i < flow.dims; i++)
        {
            // Keep the point off the bounds, where a target may be singular.
            let limit = flow.isOnLine(i) ? kCoordinateLimit : kSplineBound * (1 - 2 * kUnitMargin);
            for (int lane = 0; lane < kLanes; lane++)
            {
                let isBroad = picks[lane] < defence.broad;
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
            latent.logDet[lane] = log(1 - defence.broad);
            broad[lane] = select(defence.broad > 0, log(max(defence.broad, 1e-30)), -1e30);
        }
        flow.toLatent(latent);
        let logKept = log(1 - defence.stray);
        let logStray = select(defence.stray > 0, log(max(defence.stray, 1e-30) / kStrayScale), -1e32);
        for (uint i = 0; i < flow.dims; i++)
            if (flow.isOnLine(i))
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let halfSquare = 0.5 * latent.point.at[i][lane] * latent.point.at[i][lane];
                    latent.logDet[lane] += logSum(logKept - halfSquare, logStray - halfSquare / (kStrayScale * kStrayScale));
                    let t = state.point.at[i][lane] / kBroadScale;
                    broad[lane] += log(sqrt(2 * kPi) / kBroadScale) + t - 2 * softplus(t);
                }
        for (int lane = 0; lane < kLanes; lane++)
            state.logDet[lane] += logSum(latent.logDet[lane], broad[lane]);
    }

    static float logSum(float a, float b) { return max(a, b) + softplus(-abs(a - b)); }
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
