// What the kernels need of a flow, or of a mixture of flows.

import tsnn.numerics;
__exported import tsnn.flows.marginal;
__exported import tsnn.flows.state;
__exported import tsnn.rows;

/// A loss of points and their log densities, which leave out the model's constant.
interface IPointLoss
{
    /// Each lane's loss. `gradient` gets its slopes at the point and at the log density.
    float[kLanes] evaluate<let Size : int>(__constref FlowState<Size> point, float logDensities[kLanes],
                                           inout FlowState<Size> gradient);
}

/// Which random numbers a thread's draws use.
struct DrawKey
{
    uint2 key;
    /// The number of the first lane among all the draws with this key.
    uint first;
}

/// A density over rows. The states passed to its methods hold raw values, which no marginal map has
/// seen, and a log determinant of zero.
interface IDistribution<let Size : int>
{
    uint dimCount();
    uint contextCount();
    /// How a column is rounded and bounded.
    Marginal marginalOf(uint column);
    /// Whether the raw value `x` of a column has a probability of its own.
    bool isPointMass(uint column, float x);
    /// These two ask for memory to be prefetched. A pass needs the tables first, then the weights.
    void expectTables();
    void expectFirstWeights();

    /// Leaves the log density, less the model's constant, in `logDet`. It may overwrite the point.
    void score(inout FlowState<Size> state);

    /// Draws points for the state's context, and leaves their log densities in `logDet`. It may
    /// overwrite the context.
    void draw(inout FlowState<Size> state, DrawKey key);

    /// As `score`, but it also keeps what `learn` and `pointGradient` need.
    void record(inout FlowState<Size> state, FlowTape tape);

    /// Adds to the weights' gradients that of the sum of `factors` times the log density. Returns
    /// how much each lane counted: 1, less for a wild outlier, and NaN where the gradient overflowed.
    float[kLanes] learn(__constref FlowState<Size> raw, inout FlowState<Size> recorded, float factors[kLanes],
                        FlowTape tape, Accumulator gradients);

    /// The gradient of that sum at the raw coordinates and context. If `Learn`, it also adds to the weights'.
    Batch<Size> pointGradient<let Learn : bool>(__constref FlowState<Size> raw, inout FlowState<Size> recorded,
                                                float factors[kLanes], FlowTape tape, Accumulator gradients);

    /// Adds the gradient, through the sampling, of the sum of `mask` times the loss at draws for
    /// `context`. Returns those terms, with NaN where the gradient overflowed.
    float[kLanes] learnFromDraws<Loss : IPointLoss>(Loss loss, __constref FlowState<Size> context, DrawKey key,
                                                    float mask[kLanes], FlowTape tape, Accumulator gradients);
}

/// Puts values from `source` at `state.point.at[first]` and after.
void readRows<let Size : int>(inout FlowState<Size> state, uint first, uint count, InputRows source, uint rows[kLanes])
{
    for (uint i = 0; i < count; i++)
        for (int lane = 0; lane < kLanes; lane++)
            state.point.at[first + i][lane] = source.get(rows[lane], i);
}

/// Makes `values` NaN where one of the first `count` rows of `gradient` is not finite. An overflow
/// anywhere in a backward pass reaches those.
void markOverflow<let Size : int>(__constref FlowState<Size> gradient, uint count, inout float values[kLanes])
{
    for (uint i = 0; i < count; i++)
        for (int lane = 0; lane < kLanes; lane++)
            values[lane] = select(isFiniteBits(gradient.point.at[i][lane]), values[lane], quietNaN());
}
