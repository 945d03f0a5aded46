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

/// A quick hash of one word: the finaliser of MurmurHash3.
[ForceInline]
uint mixedBits(uint x)
{
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

/// Uniform in (0, 1], with 31 bits of resolution near zero.
float toUnitInterval(uint word)
{
    return (float(int(word >> 1)) + 0.5) * (1.0 / 2147483648.0);
}

/// The standard normal's quantile at `u`, from 2^-24 to 1 - 2^-24. The coefficients are those of
/// Giles, "Approximating the erfinv function" (2010).
[ForceInline]
float normalQuantile(float u)
{
    let w = -log(4 * u * (1 - u));
    const float middle[9] = { 2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4,
                              -1.25372503e-3, -4.17768164e-3, 0.246640727, 1.50140941 };
    const float tail[9] = { -2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3,
                            -7.6224613e-3, 9.43887047e-3, 1.00167406, 2.83297682 };
    let t = select(w < 5, w - 2.5, sqrt(max(w, 0)) - 3);
    float sum = 0;
    [ForceUnroll]
    for (int i = 0; i < 9; i++)
        sum = sum * t + select(w < 5, middle[i], tail[i]);
    return sqrt(2.0) * sum * (2 * u - 1);
}

/// A standard normal draw (Box-Muller).
float toNormal(uint radiusWord, uint angleWord)
{
    return sqrt(max(-2 * log(toUnitInterval(radiusWord)), 0)) *
           cos(kPi * (2 * toUnitInterval(angleWord) - 1));
}

/// The first of `count` thresholds that `word` does not exceed.
uint pick(StructuredBuffer<uint> thresholds, uint count, uint word)
{
    uint low = 0, high = count - 1;
    while (low < high)
    {
        let middle = (low + high) / 2;
        if (word > thresholds[middle])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
