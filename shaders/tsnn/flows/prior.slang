// The density of each latent coordinate on the line. Those on an interval or a circle are uniform.

import tsnn.flows.state;
import tsnn.numerics;
import tsnn.random;

/// Unit coordinates stay this far from 0 and 1.
static const float kUnitMargin = 6e-8;

/// `site` is the prior's row of the flow's table.
interface IPrior
{
    /// It may leave out a constant, which the host adds.
    static float logDensity(Site site, float z);
    static float slope(Site site, float z);
    static float quantile(Site site, float u);

    static float draw(Site site, uint4 words)
    {
        return quantile(site, clamp(toUnitInterval(words.z), kUnitMargin, 1 - kUnitMargin));
    }

    /// Beyond this, a latent coordinate pulls on the weights as if its prior had power-law tails.
    /// One wild row then cannot distort the bulk.
    static float outlierDistance(Site site) { return kCoordinateLimit; }
}

struct NormalPrior : IPrior
{
    static float logDensity(Site site, float z) { return -0.5 * z * z; }
    static float slope(Site site, float z) { return -z; }
    static float quantile(Site site, float u) { return normalQuantile(u); }
    override static float draw(Site site, uint4 words) { return toNormal(words.z, words.w); }
    override static float outlierDistance(Site site) { return 10; }
}

/// The constants are the degrees of freedom, and then a Chebyshev series of the quantile t:
/// asinh(t) / n against |n| from 0 to `kReach`, where n is the normal's quantile.
struct StudentPrior : IPrior
{
    static const int kTerms = 20;
    static const float kReach = 5.4;

    static float logDensity(Site site, float z)
    {
        return -0.5 * (site.constant(0) + 1) * log(1 + z * z / site.constant(0));
    }

    static float slope(Site site, float z) { return -(site.constant(0) + 1) * z / (site.constant(0) + z * z); }

    static float quantile(Site site, float u)
    {
        let normal = normalQuantile(u);
        let t = abs(normal) * (2 / kReach) - 1;
        float last = 0, beforeLast = 0;
        [ForceUnroll]
        for (int i = kTerms - 1; i > 0; i--)
        {
            let next = site.constant(1 + i) + 2 * t * last - beforeLast;
            beforeLast = last;
            last = next;
        }
        let growth = exp(normal * (site.constant(1) + t * last - beforeLast));
        return 0.5 * (growth - 1 / growth);
    }
}

/// As `EitherBijection`, for a mixture whose members have different priors.
struct EitherPrior<let Kind : int, First : IPrior, Rest : IPrior> : IPrior
{
    static float logDensity(Site site, float z) { return site.kind == Kind ? First.logDensity(site, z) : Rest.logDensity(site, z); }
    static float slope(Site site, float z) { return site.kind == Kind ? First.slope(site, z) : Rest.slope(site, z); }
    static float quantile(Site site, float u) { return site.kind == Kind ? First.quantile(site, u) : Rest.quantile(site, u); }

    override static float draw(Site site, uint4 words)
    {
        return site.kind == Kind ? First.draw(site, words) : Rest.draw(site, words);
    }

    override static float outlierDistance(Site site)
    {
        return site.kind == Kind ? First.outlierDistance(site) : Rest.outlierDistance(site);
    }
}
