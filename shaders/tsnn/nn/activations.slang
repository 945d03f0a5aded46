// Functions applied to each neuron. Autodiff supplies their derivatives.

import tsnn.numerics;

interface IActivation
{
    [Differentiable]
    static float apply(float x);

    /// The second derivative, which only a loss of a field's gradient needs.
    static float curvature(float x) { return fwd_diff(slopeOf<This>)(diffPair(x, 1.0)).d; }

    /// Says which activation this is, so that a back end can use its own quicker instructions.
    static ActivationShortcut shortcut() { return ActivationShortcut.None; }
}

enum ActivationShortcut
{
    None,
    Identity,
    ReLU,
    SiLU,
}

/// The gradient at an activation's input `x`, given the gradient at its output.
[ForceInline]
float activationGradient<A : IActivation>(float x, float outputGradient)
{
    var input = diffPair(x);
    bwd_diff(A.apply)(input, outputGradient);
    return input.d;
}

[Differentiable]
float valueOf<A : IActivation>(float x) { return A.apply(x); }

/// This helper exists because a nested `fwd_diff` of `A.apply` itself crashes the compiler.
[Differentiable]
float slopeOf<A : IActivation>(float x) { return fwd_diff(valueOf<A>)(diffPair(x, 1.0)).d; }

/// Where a function such as 1 / (1 + exp(-x)) is flat, autodiff's second derivative divides one
/// infinity by another.
[ForceInline]
float curvatureOf<A : IActivation>(float x)
{
    let curvature = A.curvature(x);
    return select(isFiniteBits(curvature), curvature, 0.0);
}

struct Identity : IActivation
{
    [Differentiable]
    static float apply(float x) { return x; }

    override static ActivationShortcut shortcut() { return ActivationShortcut.Identity; }
}

struct ReLU : IActivation
{
    [Differentiable]
    static float apply(float x) { return x * float(x > 0); }

    override static ActivationShortcut shortcut() { return ActivationShortcut.ReLU; }
}

struct SiLU : IActivation
{
    [Differentiable]
    static float apply(float x) { return x * logistic(x); }

    override static ActivationShortcut shortcut() { return ActivationShortcut.SiLU; }
}

struct LeakyReLU : IActivation
{
    [Differentiable]
    static float apply(float x) { return x * (0.01 + 0.99 * float(x > 0)); }
}

/// The tanh form of Hendrycks and Gimpel, "Gaussian Error Linear Units" (2016).
struct GELU : IActivation
{
    [Differentiable]
    static float apply(float x) { return x * logistic(1.5957691216 * x * (1 + 0.044715 * x * x)); }
}

struct ELU : IActivation
{
    [Differentiable]
    static float apply(float x)
    {
        let positive = x * float(x > 0);
        return positive + exp(x - positive) - 1;
    }
}

struct Mish : IActivation
{
    [Differentiable]
    static float apply(float x) { return x * Tanh.apply(softplus(x)); }
}

struct Sigmoid : IActivation
{
    [Differentiable]
    static float apply(float x) { return logistic(x); }
}

struct Tanh : IActivation
{
    [Differentiable]
    static float apply(float x) { return 2 * logistic(2 * x) - 1; }
}

struct Sine : IActivation
{
    [Differentiable]
    static float apply(float x) { return sin(x); }
}

struct Exponential : IActivation
{
    [Differentiable]
    static float apply(float x) { return exp(x); }
}

/// The larger `Sharpness`, the closer to ReLU.
struct Softplus<let Sharpness : int> : IActivation
{
    [Differentiable]
    static float apply(float x) { return softplus(x * Sharpness) * (1.0 / Sharpness); }
}

/// Barron, "Squareplus: A Softplus-Like Algebraic Rectifier" (2021).
struct Squareplus<let Sharpness : int> : IActivation
{
    [Differentiable]
    static float apply(float x) { return 0.5 * (x + sqrt(x * x + 4.0 / (Sharpness * Sharpness))); }
}
