// Losses. A sample's loss is the mean of `term` over its outputs.

interface ILoss
{
    /// `colour` is the sample's first three predictions. A denominator must be a constant to the
    /// derivative (`detach`), or a fit to noisy targets comes out too large.
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour);
}

/// A loss of all of a sample's outputs together.
interface IRowLoss<let N : int>
{
    /// `slopes` gets its gradient at the predictions.
    static float ofRow(float predictions[N], float targets[N], out float slopes[N]);
}

/// Keeps a relative loss finite at zero.
static const float kRelativeFloor = 0.01;
/// A predicted density below this is raised to it.
static const float kDensityFloor = 1e-6;

struct L1 : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return abs(prediction - target);
    }
}

struct L2 : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return (prediction - target) * (prediction - target);
    }
}

struct RelativeL1 : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return abs(prediction - target) / detach(abs(prediction) + kRelativeFloor);
    }
}

/// Lehtinen et al., "Noise2Noise" (2018).
struct RelativeL2 : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return L2.term(prediction, target, colour) / detach(prediction * prediction + kRelativeFloor);
    }
}

/// Mueller et al., "Real-time Neural Radiance Caching" (2021), with the weights of Rec. 601 or 709.
struct RelativeL2Luminance<let Rec709 : bool> : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        let luminance = select(Rec709, 0.2126 * colour.r + 0.7152 * colour.g + 0.0722 * colour.b,
                               0.299 * colour.r + 0.587 * colour.g + 0.114 * colour.b);
        return L2.term(prediction, target, colour) / (luminance * luminance + kRelativeFloor);
    }
}

struct MAPE : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return abs(prediction - target) / (abs(target) + kRelativeFloor);
    }
}

struct SMAPE : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return abs(prediction - target) / detach(0.5 * (abs(prediction) + abs(target)) + kRelativeFloor);
    }
}

/// For predictions that are densities.
struct CrossEntropy : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return -target * log(max(prediction, kDensityFloor));
    }
}

/// The second moment of an estimate that samples the target with the predicted density.
struct Variance : ILoss
{
    [Differentiable]
    static float term(float prediction, no_diff float target, no_diff float3 colour)
    {
        return target * target / max(prediction, kDensityFloor);
    }
}
