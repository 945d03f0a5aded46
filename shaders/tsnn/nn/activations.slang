// Functions applied to each neuron. Autodiff supplies their derivatives.

import tsnn.numerics;

interface IActivation
{
    [Differentiable]
    static float apply(float x);

    /// Lets a back end use its packed half-precision instructions instead of `apply`.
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
