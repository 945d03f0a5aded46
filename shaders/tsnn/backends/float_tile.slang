// The tile of the back ends that compute in float32: a plain batch.

import tsnn.backends.contract;

struct Tile<let N : int> : ITile<N>
{
    Batch<N> batch;

    static This zero()
    {
        This tile;
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                tile.batch.at[i][lane] = 0;
        return tile;
    }

    [ForceInline]
    static This fromBatch(Batch<N> batch) { return { batch }; }

    [ForceInline]
    Batch<N> toBatch() { return batch; }

    [constref]
    This activated<A : IActivation>()
    {
        This tile;
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                tile.batch.at[i][lane] = A.apply(batch.at[i][lane]);
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = activationGradient<A>(input.batch.at[i][lane], batch.at[i][lane]);
    }
}
