// Fixed encodings that turn one number in [0, 1] into several features.

import tsnn.numerics;

interface IScalarEncoding
{
    /// The feature with this index, which is a constant once loops are unrolled.
    [Differentiable]
    static float feature(float x, int index);
}

struct Unencoded : IScalarEncoding
{
    [Differentiable]
    static float feature(float x, int index) { return x; }
}

/// sin and cos of 2^k pi x for k = 0, 1, ... (Mildenhall et al., "NeRF", 2020).
struct Frequency : IScalarEncoding
{
    [Differentiable]
    static float feature(float x, int index)
    {
        // Dropping whole turns first is exact, and keeps fast sines accurate.
        let turns = x * (0.5 * float(1 << (index / 2)));
        let fraction = turns - no_diff floor(turns + 0.5);
        return sin(2 * kPi * fraction + float(index % 2) * (kPi / 2));
    }
}

/// A triangle wave for each octave (Mueller et al., "Real-time Neural Radiance Caching", 2021).
struct TriangleWave : IScalarEncoding
{
    [Differentiable]
    static float feature(float x, int index)
    {
        let turns = x * (0.5 * float(1 << index)) + 0.25 * float(index % 4);
        return 4 * abs(turns - no_diff floor(turns) - 0.5) - 1;
    }
}

/// How much of a quartic bump around x falls in each bin (Mueller et al., "Neural Importance
/// Sampling", 2019). The bump is one bin in radius, and wraps around the ends.
struct OneBlob<let Bins : int> : IScalarEncoding
{
    /// The bump's mass to the left of `offset`, minus a half. `offset` is in bins from the bump's centre.
    [Differentiable]
    static float mass(float offset)
    {
        let u = clamp(offset, -1, 1);
        return u * (15.0 / 16 + u * u * (u * u * (3.0 / 16) - 5.0 / 8));
    }

    [Differentiable]
    static float feature(float x, int index)
    {
        let turns = (float(index) + 0.5) / Bins - x;
        let offset = (turns - no_diff floor(turns + 0.5)) * Bins;
        return mass(offset + 0.5) - mass(offset - 0.5);
    }
}
