// Decodes the 2x2 blocks of a compressed texture, each on its own.

__exported import tsnn.nn.network;
__exported import tsnn.textures.corrections;

/// How many of the network's inputs give a block's mip, and its place in the next coarser block.
static const int kPlaceInputs = 4;

/// A block for each lane.
struct Blocks
{
    uint mips[kLanes], columns[kLanes], rows[kLanes];

    void writePlace<let N : int>(inout Batch<N> inputs)
    {
        for (int lane = 0; lane < kLanes; lane++)
        {
            inputs.at[0][lane] = float(int(columns[lane] & 1)) - 0.5;
            inputs.at[1][lane] = float(int(rows[lane] & 1)) - 0.5;
            inputs.at[2][lane] = float(mips[lane] > 0);
            inputs.at[3][lane] = float(int(mips[lane])) / 8;
        }
    }
}

/// Converts an output of the network to the value of one channel.
struct ChannelMap
{
    /// The spread is negative for a channel that is decoded as one minus another.
    float mean, spread;
    float lowest, highest;
    /// Zero, or what an HDR channel was divided by before it was coded as an asinh.
    float knee;

    float coded(float output) { return clamp(mean + spread * output, lowest, highest); }

    float expanded(float coded) { return knee > 0 ? 0.5 * knee * (exp(coded) - exp(-coded)) : coded; }

    /// The start and the length of the range that corrections measure in.
    property float2 range { get { return lowest >= 0 && highest <= 1 ? float2(0, 1) : float2(lowest, max(highest - lowest, 1e-30)); } }
}

/// The network sees `Fine` features at each corner, then `Coarse` of each of `Levels` coarser grids.
/// It gives `Out` values: the channels of each of the block's texels, row by row.
struct TextureDecoder<let Fine : int, let Coarse : int, let Levels : int, let In : int, let Out : int,
                      let Corrected : bool, Layers : ILayers<In, Out>>
{
    Weights network;
    StructuredBuffer<FeatureGrid> grids;
    PackedFeatures features;
    StructuredBuffer<ChannelMap> channels;

    static int fineInput(int feature, int corner) { return kPlaceInputs + 4 * feature + corner; }
    static int coarseInput(int coarser, int feature) { return fineInput(Fine, 0) + (coarser - 1) * Coarse + feature; }

    Batch<Out> decode(Blocks blocks)
    {
        Batch<In> inputs = {};
        blocks.writePlace(inputs);
        for (int lane = 0; lane < kLanes; lane++)
        {
            [unroll]
            for (int coarser = 0; coarser <= Levels; coarser++)
            {
                let grid = grids[blocks.mips[lane] + coarser];
                let footprint = Footprint.of(grid, coarser, blocks.columns[lane], blocks.rows[lane]);
                var corners = CornerReader.of(grid, footprint);
                [unroll]
                for (int i = 0; i < (coarser == 0 ? Fine : Coarse); i++)
                {
                    let values = corners.next(features, grid, i);
                    [ForceUnroll]
                    for (int corner = 0; corner < 4; corner++)
                    {
                        if (coarser == 0)
                            inputs.at[fineInput(i, corner)][lane] = values[corner];
                        else
                            inputs.at[coarseInput(coarser, i)][lane] += footprint.weights[corner] * values[corner];
                    }
                }
            }
        }
        Layers layers;
        return layers.forward(network, 0, Tile<In>.fromBatch(inputs)).toBatch();
    }

    /// One channel of a texel, from the network's output for it. `size` is that of the mip.
    float value(float output, uint channel, uint mip, uint2 size, uint2 texel)
    {
        let map = channels[channel];
        let coded = map.coded(output);
        if (!Corrected)
            return map.expanded(coded);
        let corrections = Corrections.after(features, grids[0]);
        let share = corrections.apply((coded - map.range.x) / map.range.y, map.spread < 0, mip * (Out / 4) + channel, size, texel);
        return map.expanded(clamp(map.range.x + map.range.y * share, map.lowest, map.highest));
    }
}
