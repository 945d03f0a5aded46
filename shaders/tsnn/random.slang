// Counter-based random numbers: a draw depends on its key and counter alone, not on the launch.

import tsnn.numerics;

/// Four random words: the pcg4d hash of Jarzynski and Olano, "Hash Functions for GPU Rendering".
[ForceInline]
uint4 randomWords(uint2 key, uint row, uint stream)
{
    uint x = row * 1664525u + 1013904223u;
    uint y = stream * 1664525u + 1013904223u;
    uint z = key.x * 1664525u + 1013904223u;
    uint w = key.y * 1664525u + 1013904223u;
    [ForceUnroll]
    for (int round = 0; round < 2; round++)
    {
        x += y * w;
        y += z * x;
        z += x * y;
        w += y * z;
        x ^= x >> 16;
        y ^= y >> 16;
        z ^= z >> 16;
        w ^= w >> 16;
    }
    return uint4(x, y, z, w);
}

/// Uniform in (0, 1], with 31 bits of resolution near zero.
float toUnitInterval(uint word)
{
    return (float(int(word >> 1)) + 0.5) * (1.0 / 2147483648.0);
}

/// A standard normal draw (Box-Muller).
float toNormal(uint radiusWord, uint angleWord)
{
    return sqrt(max(-2 * log(toUnitInterval(radiusWord)), 0)) *
           cos(kPi * (2 * toUnitInterval(angleWord) - 1));
}
