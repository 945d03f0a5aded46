// Memory in which a thread keeps as many values for each of its samples as the table needs.

__exported import tsnn.batch;

/// One value for each of a thread's samples.
typealias Lanes = float[kLanes];

Lanes filled(float value)
{
    Lanes values;
    for (int lane = 0; lane < kLanes; lane++)
        values[lane] = value;
    return values;
}

/// Numbered slots that belong to one thread. The same slot of a group's threads lies side by side.
struct Slots
{
    RWStructuredBuffer<float> values;
    /// Signed, because an index that may wrap around stops a loop from becoming SIMD.
    int start;

    static const int kStride = kGroupThreads * kLanes;

    /// The slots from `slot` on, numbered from 0.
    This from(int slot) { return { values, start + slot * kStride }; }

    [ForceInline]
    Lanes read(int slot)
    {
        Lanes result;
        for (int lane = 0; lane < kLanes; lane++)
            result[lane] = values[start + slot * kStride + lane];
        return result;
    }

    [ForceInline]
    void write(int slot, Lanes given)
    {
        for (int lane = 0; lane < kLanes; lane++)
            values[start + slot * kStride + lane] = given[lane];
    }

    /// The first N slots. Those outside [low, high) are taken to be zero.
    Batch<N> readBatch<let N : int>(int low, int high)
    {
        Batch<N> batch;
        [unroll]
        for (int i = 0; i < N; i++)
        {
            let isInside = i >= low && i < high;
            for (int lane = 0; lane < kLanes; lane++)
                batch.at[i][lane] = select(isInside, values[start + i * kStride + lane], 0.0);
        }
        return batch;
    }

    void writeBatch<let N : int>(__constref Batch<N> batch)
    {
        [unroll]
        for (int i = 0; i < N; i++)
            for (int lane = 0; lane < kLanes; lane++)
                values[start + i * kStride + lane] = batch.at[i][lane];
    }
}

/// The slots of all the threads of a launch.
struct Workspace
{
    RWStructuredBuffer<float> values;
    uint slotsPerThread;

    Slots of(uint thread)
    {
        let group = thread / kGroupThreads;
        return { values, int(group * slotsPerThread * Slots.kStride + thread % kGroupThreads * kLanes) };
    }
}
