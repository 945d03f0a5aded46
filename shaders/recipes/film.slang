// An image that gains one sample a pixel at a time.

__exported import tsnn.rows;

struct Film
{
    OutputRows pixels;
    /// The pixels of this launch.
    RowRange range;
    /// The samples that each has already.
    uint samples;

    /// Keeps the running mean.
    void add(uint row, float3 radiance)
    {
        for (int i = 0; i < 3; i++)
        {
            let before = samples == 0 ? 0.0 : pixels.values[3 * (pixels.first + row) + i];
            pixels.set(row, i, before + (radiance[i] - before) / float(samples + 1));
        }
    }
}
