// How a gradient changes one weight.

/// What a rule remembers about one weight. Both start at zero.
struct Moments
{
    float first;
    float second;
}

/// The settings of a step. Each rule reads those that it needs.
struct RuleSettings
{
    float learningRate;
    float beta1;
    float beta2;
    float epsilon;
}

interface IUpdateRule
{
    /// What to subtract from the weight. `updates` counts the weight's updates, this one included.
    static float descent(RuleSettings settings, float gradient, float updates, inout Moments moments);
}

/// Kingma and Ba, "Adam: A Method for Stochastic Optimization" (2015).
struct Adam : IUpdateRule
{
    /// 1 - beta^updates, which undoes a moment's start at zero.
    static float correction(float beta, float updates)
    {
        return 1 - exp(updates * log(max(beta, 1e-30)));
    }

    static float descent(RuleSettings settings, float gradient, float updates, inout Moments moments)
    {
        moments.first += (1 - settings.beta1) * (gradient - moments.first);
        moments.second += (1 - settings.beta2) * (gradient * gradient - moments.second);
        let rate = settings.learningRate / correction(settings.beta1, updates);
        let spread = sqrt(moments.second * (1 / correction(settings.beta2, updates)));
        return rate * moments.first / (spread + settings.epsilon);
    }
}

/// Gradient descent, with `beta1` as its momentum.
struct SGD : IUpdateRule
{
    static float descent(RuleSettings settings, float gradient, float updates, inout Moments moments)
    {
        moments.first = settings.beta1 * moments.first + gradient;
        return settings.learningRate * moments.first;
    }
}

/// Chen et al., "Symbolic Discovery of Optimization Algorithms" (2023).
struct Lion : IUpdateRule
{
    static float descent(RuleSettings settings, float gradient, float updates, inout Moments moments)
    {
        let blend = moments.first + (1 - settings.beta1) * (gradient - moments.first);
        moments.first += (1 - settings.beta2) * (gradient - moments.first);
        return settings.learningRate * (float(blend > 0) - float(blend < 0));
    }
}
