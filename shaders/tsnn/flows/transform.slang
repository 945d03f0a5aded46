// The interface of the one-dimensional bijections that a coupling layer applies.

/// A point's image, and the log of the slope of the forward map there.
struct Mapped : IDifferentiable
{
    float value;
    float logSlope;
}

/// An increasing bijection of the real line with P parameters. All zeros give the identity.
interface ITransform<let P : int>
{
    /// From the data's side towards the latent side.
    [Differentiable]
    static Mapped forward(float x, float parameters[P]);

    static Mapped inverse(float y, float parameters[P]);
}
