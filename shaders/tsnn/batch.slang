// The values that per-sample code and networks exchange.

__exported import tsnn.backends.launch;

/// N floats for each of the samples that a thread carries.
struct Batch<let N : int> : IDifferentiable
{
    /// Lanes are innermost, so that a loop over them reads consecutive addresses.
    float at[N][kLanes];

    [ForceInline]
    float[N] getSample(int lane)
    {
        float values[N];
        [ForceUnroll]
        for (int i = 0; i < N; i++)
            values[i] = at[i][lane];
        return values;
    }

    [mutating]
    [ForceInline]
    void setSample(int lane, float values[N])
    {
        [ForceUnroll]
        for (int i = 0; i < N; i++)
            at[i][lane] = values[i];
    }

    /// `Count` of the values, from `first`.
    [constref]
    Batch<Count> part<let Count : int>(int first)
    {
        Batch<Count> values;
        [unroll]
        for (int i = 0; i < Count; i++)
            values.at[i] = at[first + i];
        return values;
    }

    [mutating]
    void place<let Count : int>(int first, Batch<Count> values)
    {
        [unroll]
        for (int i = 0; i < Count; i++)
            at[first + i] = values.at[i];
    }
}
