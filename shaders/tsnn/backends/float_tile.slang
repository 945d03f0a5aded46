// The tile of the back ends that compute in float32: a plain batch.

import tsnn.backends.contract;

[ForceInline]
float applyQuickly<A : IActivation>(float x)
{
#if defined(TSNN_BACKEND_CPU)
    if (A.shortcut() == ActivationShortcut.SiLU)
        return silu(x);
#endif
    return A.apply(x);
}

[ForceInline]
float gradientQuickly<A : IActivation>(float x, float outputGradient)
{
#if defined(TSNN_BACKEND_CPU)
    if (A.shortcut() == ActivationShortcut.SiLU)
        return siluSlope(x) * outputGradient;
#endif
    return activationGradient<A>(x, outputGradient);
}

#if defined(TSNN_BACKEND_CPU)
float silu(float x)
{
    __intrinsic_asm "tsnn::silu($0)";
}

float siluSlope(float x)
{
    __intrinsic_asm "tsnn::siluSlope($0)";
}
#endif

struct Tile<let N : int> : ITile<N>
{
    Batch<N> batch;

    [ForceInline]
    static This zero()
    {
#if defined(TSNN_BACKEND_CPU)
        // Slang would spend minutes on a constant with a value for every lane.
        This tile;
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                tile.batch.at[i][lane] = 0;
        return tile;
#else
        return {};
#endif
    }

    [ForceInline]
    static This fromBatch(Batch<N> batch) { return { batch }; }

    [ForceInline]
    Batch<N> toBatch() { return batch; }

    [constref]
    This activated<A : IActivation>()
    {
        This tile;
        tile.setActivated<A>(this);
        return tile;
    }

    [mutating]
    [ForceInline]
    override void setActivated<A : IActivation>(__constref This input)
    {
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = applyQuickly<A>(input.batch.at[i][lane]);
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = gradientQuickly<A>(input.batch.at[i][lane], batch.at[i][lane]);
    }

    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second)
    {
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] += curvatureOf<A>(input.batch.at[i][lane]) * first.batch.at[i][lane] * second.batch.at[i][lane];
    }
}
