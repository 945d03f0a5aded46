// Points in the unit cube, as 32-bit fractions: independent, or scrambled Sobol points.

import tsnn.batch;
import tsnn.random;

/// The direction numbers that each coordinate has room for.
static const uint kSobolBits = 20;

/// `reversebits`, in a form that the CPU can vectorise.
[ForceInline]
uint mirrored(uint x)
{
    x = (x >> 1 & 0x55555555u) | (x & 0x55555555u) << 1;
    x = (x >> 2 & 0x33333333u) | (x & 0x33333333u) << 2;
    x = (x >> 4 & 0x0f0f0f0fu) | (x & 0x0f0f0f0fu) << 4;
    x = (x >> 8 & 0x00ff00ffu) | (x & 0x00ff00ffu) << 8;
    return x >> 16 | x << 16;
}

/// Owen's scrambling: each digit flips by a hash of the digits before it. With the digits mirrored,
/// sums and products are such hashes (Burley, "Practical Hash-based Owen Scrambling", 2020).
[ForceInline]
uint scrambled(uint fraction, uint4 seeds)
{
    uint x = mirrored(fraction) + seeds.x;
    x ^= x * (seeds.y << 1);
    x *= seeds.z | 1;
    x ^= x * 0x6c50b47cu;
    x += seeds.w;
    x ^= x * 0xb82f1e52u;
    return mirrored(x);
}

struct UnitPoints
{
    uint2 key;
    /// Each run of 2^bits rows is a Sobol net with a scrambling of its own. If `bits` is 0, the rows
    /// are independent.
    uint bits;
    /// Sobol's direction numbers: `kSobolBits` of them for each coordinate.
    StructuredBuffer<uint> directions;

    /// One coordinate of the rows from `first`.
    uint[kLanes] coordinate(uint axis, uint first)
    {
        uint words[kLanes] = {};
        for (uint bit = 0; bit < bits; bit++)
        {
            let direction = directions[axis * kSobolBits + bit];
            for (int lane = 0; lane < kLanes; lane++)
                words[lane] ^= direction * ((first + lane) >> bit & 1);
        }
        for (int lane = 0; lane < kLanes; lane++)
            words[lane] = scrambled(words[lane], randomWords(key, (first + lane) >> bits, axis));
        return words;
    }
}
