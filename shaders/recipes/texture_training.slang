// The training kernel of NeuralTexture.
//
// In training, features are cells. Table p holds features 2 p and 2 p + 1 of every vertex that has them.

import recipes.texture_shape;
import tsnn.numerics;
import tsnn.optimizers.step;
import tsnn.random;

/// Consecutive samples make up a patch of blocks, so that they share vertices.
static const uint kPatchWidth = 8, kPatchBlocks = 32;
static const int kFinePairs = (TEXTURE_FINE + 1) / 2;
static const float kGradientLimit = 30000;
/// From 0, which leaves a feature as it is, to 1, which makes it flat around each code.
static const float kSoftness = 0.7;

struct Mip
{
    uint width, height;
    uint firstTexel;
    /// The largest random word that picks this mip or a finer one.
    uint threshold;
}

struct ChannelTarget
{
    /// From the channel's 16 bits to the network's output.
    float scale, shift;
    /// What that output's error is multiplied by before it is squared.
    float factor;
    /// In a normal map, from the output to a component of the normal.
    float normalScale, normalShift;
}

/// TEXTURE_NORMALS has a bit for the first channel of each normal map.
bool beginsNormalMap(int channel) { return (TEXTURE_NORMALS >> channel & 1) != 0; }

/// Stands in for rounding, in a way that training can follow.
struct Quantiser
{
    /// From a cell's value to a feature's -1 to 1.
    float gain;
    /// The size of the noise, in steps.
    float noise;
    /// A feature within this many steps of a code is rounded to it, and then stays.
    float snap;

    /// Draws a position towards the nearest code. Returns that, and its slope.
    [ForceInline]
    static float2 softened(float position)
    {
        let code = floor(position + 0.5);
        let gap = position - code;
        return float2(code + gap * (1 - kSoftness + 2 * kSoftness * abs(gap)), 1 - kSoftness + 4 * kSoftness * abs(gap));
    }

    /// A position under noise, and its slope. With TEXTURE_SOFT it is softened before and after a noise that is
    /// triangular, as in Kim et al., "C3" (2024).
    [ForceInline]
    float2 shaken(float position, uint word)
    {
        if (!TEXTURE_SOFT)
            return float2(position + noise * (float(int(word & 0xffff)) * (1.0 / 65535) - 0.5), 1);
        let before = softened(position);
        let after = softened(before.x + noise * (float(int((word & 0xff) + (word >> 8 & 0xff))) * (1.0 / 255) - 1));
        return float2(after.x, before.y * after.y);
    }

    /// `free` is the result's slope, which is 0 once the feature is rounded. `overshoot` is how far the feature
    /// is beyond its range.
    [ForceInline]
    float apply(float cell, float top, uint word, out float free, out float overshoot)
    {
        let position = (cell * gain + 1) * (0.5 * top);
        let inside = clamp(position, 0, top);
        let code = float(int(inside + 0.5));
        let isFree = float(abs(inside - code) >= snap);
        let moved = shaken(inside, word);
        free = isFree * moved.y;
        overshoot = position - inside;
        return (code + isFree * (moved.x - code)) * (2 / top) - 1;
    }
}

/// One pair of features at the corners of each lane's footprint.
struct Corners
{
    uint cells[4][kLanes];
    float values[2][4][kLanes];
    float free[2][4][kLanes];
    float overshoot[2][4][kLanes];
}

struct Footprints
{
    uint vertices[4][kLanes];
    float weights[4][kLanes];
}

struct TrainArguments
{
    Weights network;
    CellValues cells;
    TrainingStep step;
    CellGradients cellGradients;
    StructuredBuffer<FeatureGrid> grids;
    StructuredBuffer<CellTable> tables;
    StructuredBuffer<Mip> mips;
    /// Each texel's channels, two to a word.
    StructuredBuffer<uint> texels;
    StructuredBuffer<ChannelTarget> channels;
    Quantiser quantiser;
    /// How much an error in a normal's length counts, against one in its direction.
    float lengthShare;
    float lossScale;

    Blocks drawPatch(uint first)
    {
        let words = step.words(first / kPatchBlocks, 0);
        uint mip = 0;
        while (words.x > mips[mip].threshold)
            mip++;
        let across = (mips[mip].width + 1) / 2;
        let down = (mips[mip].height + 1) / 2;
        Blocks blocks;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let within = (first + lane) % kPatchBlocks;
            blocks.mips[lane] = mip;
            blocks.columns[lane] = ((words.y >> 1) + within % kPatchWidth) % across;
            blocks.rows[lane] = ((words.z >> 1) + within / kPatchWidth) % down;
        }
        return blocks;
    }

    Footprints locate(__constref Blocks blocks, int coarser)
    {
        let grid = grids[blocks.mips[0] + coarser];
        Footprints all;
        for (int lane = 0; lane < kLanes; lane++)
        {
            let footprint = Footprint.of(grid, coarser, blocks.columns[lane], blocks.rows[lane]);
            [ForceUnroll]
            for (int corner = 0; corner < 4; corner++)
            {
                all.vertices[corner][lane] = grid.firstVertex + footprint.vertices[corner];
                all.weights[corner][lane] = coarser == 0 ? 1 : footprint.weights[corner];
            }
        }
        return all;
    }

    /// A vertex has the same noise for every block of a step. Features that its grid lacks are zero.
    Corners read(FeatureGrid grid, __constref Footprints footprints, int pair)
    {
        Corners corners;
        let table = tables[pair];
        let seed = step.words(0, 1).x;
        let spare = 2 * pair < grid.features ? 0xffffffffu : (1u << firstbithigh(table.count)) - 1;
        [unroll]
        for (int corner = 0; corner < 4; corner++)
        {
            float2 stored[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
                corners.cells[corner][lane] = table.first + (footprints.vertices[corner][lane] & spare);
            for (int lane = 0; lane < kLanes; lane++)
                stored[lane] = cells.load(corners.cells[corner][lane]);
            let tops = float2(max(grid.top(2 * pair), 1), max(grid.top(2 * pair + 1), 1));
            let present = float2(float(2 * pair < grid.features), float(2 * pair + 1 < grid.features));
            for (int lane = 0; lane < kLanes; lane++)
            {
                let word = mixedBits(corners.cells[corner][lane] + seed);
                float free, overshoot;
                corners.values[0][corner][lane] = present.x * quantiser.apply(stored[lane].x, tops.x, word, free, overshoot);
                corners.free[0][corner][lane] = present.x * free;
                corners.overshoot[0][corner][lane] = overshoot;
                corners.values[1][corner][lane] = present.y * quantiser.apply(stored[lane].y, tops.y, word >> 16, free, overshoot);
                corners.free[1][corner][lane] = present.y * free;
                corners.overshoot[1][corner][lane] = overshoot;
            }
        }
        return corners;
    }

    /// Each block's loss. `outputs` become its gradient.
    float[kLanes] compare(__constref Blocks blocks, uint first, inout Batch<kOutputs> outputs)
    {
        static const int kWords = (kChannels + 1) / 2;
        let mip = mips[blocks.mips[0]];
        let inBatch = step.mask(first);
        float losses[kLanes] = {};
        [unroll]
        for (int texel = 0; texel < 4; texel++)
        {
            uint words[kWords][kLanes];
            float counts[kLanes];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let x = 2 * blocks.columns[lane] + texel % 2;
                let y = 2 * blocks.rows[lane] + texel / 2;
                let index = mip.firstTexel + min(y, mip.height - 1) * mip.width + min(x, mip.width - 1);
                counts[lane] = inBatch[lane] * float(x < mip.width && y < mip.height);
                [unroll]
                for (int i = 0; i < kWords; i++)
                    words[i][lane] = texels[index * kWords + i];
            }
            Batch<kChannels> targets, errors;
            [unroll]
            for (int i = 0; i < kChannels; i++)
            {
                let channel = channels[i];
                for (int lane = 0; lane < kLanes; lane++)
                {
                    targets.at[i][lane] = float(int(words[i / 2][lane] >> 16 * (i % 2) & 0xffff)) * channel.scale + channel.shift;
                    errors.at[i][lane] = counts[lane] * channel.factor * (outputs.at[texel * kChannels + i][lane] - targets.at[i][lane]);
                }
            }
            var counted = errors;
            [unroll]
            for (int i = 0; i + 2 < kChannels; i++)
                if (beginsNormalMap(i))
                    countByAngle(i, targets, counted);
            [unroll]
            for (int i = 0; i < kChannels; i++)
            {
                let factor = 2 * lossScale * channels[i].factor;
                for (int lane = 0; lane < kLanes; lane++)
                {
                    losses[lane] += counted.at[i][lane] * errors.at[i][lane];
                    outputs.at[texel * kChannels + i][lane] = clamp(factor * counted.at[i][lane], -kGradientLimit, kGradientLimit);
                }
            }
        }
        return losses;
    }

    /// Shifts a normal map's weight from the error along each normal to the error across it, which is its angle.
    [ForceInline]
    void countByAngle(int first, __constref Batch<kChannels> targets, inout Batch<kChannels> errors)
    {
        let across = 3 / (2 + lengthShare);
        let scale = float3(channels[first].normalScale, channels[first + 1].normalScale, channels[first + 2].normalScale);
        let shift = float3(channels[first].normalShift, channels[first + 1].normalShift, channels[first + 2].normalShift);
        for (int lane = 0; lane < kLanes; lane++)
        {
            let x = targets.at[first][lane] * scale.x + shift.x;
            let y = targets.at[first + 1][lane] * scale.y + shift.y;
            let z = targets.at[first + 2][lane] * scale.z + shift.z;
            let along = x * errors.at[first][lane] + y * errors.at[first + 1][lane] + z * errors.at[first + 2][lane];
            let spared = (1 - lengthShare) * along / (x * x + y * y + z * z + 1e-12);
            errors.at[first][lane] = across * (errors.at[first][lane] - spared * x);
            errors.at[first + 1][lane] = across * (errors.at[first + 1][lane] - spared * y);
            errors.at[first + 2][lane] = across * (errors.at[first + 2][lane] - spared * z);
        }
    }
}

int featuresRead(int coarser) { return coarser == 0 ? TEXTURE_FINE : TEXTURE_COARSE; }

int inputOf(int coarser, int feature, int corner)
{
    let kept = min(feature, featuresRead(coarser) - 1);
    return coarser == 0 ? Decoder.fineInput(kept, corner) : Decoder.coarseInput(coarser, kept);
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform TrainArguments args)
{
    let first = beginThread(thread);
    let blocks = args.drawPatch(first);
    Batch<TEXTURE_INPUTS> inputs = {};
    blocks.writePlace(inputs);
    [unroll]
    for (int coarser = 0; coarser <= TEXTURE_LEVELS; coarser++)
    {
        let footprints = args.locate(blocks, coarser);
        [unroll]
        for (int pair = 0; 2 * pair < featuresRead(coarser); pair++)
        {
            let corners = args.read(args.grids[blocks.mips[0] + coarser], footprints, pair);
            [unroll]
            for (int i = 0; i < 4 * min(featuresRead(coarser) - 2 * pair, 2); i++)
                for (int lane = 0; lane < kLanes; lane++)
                    inputs.at[inputOf(coarser, 2 * pair + i / 4, i % 4)][lane] += footprints.weights[i % 4][lane] * corners.values[i / 4][i % 4][lane];
        }
    }

    Layers layers;
    var outputs = layers.forward(args.network, 0, Tile<TEXTURE_INPUTS>.fromBatch(inputs)).toBatch();
    var losses = args.compare(blocks, first, outputs);
    let slopes = layers.backward<true>(args.network, args.step.gradients, 0, Tile<kOutputs>.fromBatch(outputs)).toBatch();

    [unroll]
    for (int coarser = 0; coarser <= TEXTURE_LEVELS; coarser++)
    {
        let footprints = args.locate(blocks, coarser);
        [unroll]
        for (int pair = 0; 2 * pair < featuresRead(coarser); pair++)
        {
            let corners = args.read(args.grids[blocks.mips[0] + coarser], footprints, pair);
            let second = float(2 * pair + 1 < featuresRead(coarser));
            [unroll]
            for (int corner = 0; corner < 4; corner++)
            {
                float2 sums[kLanes];
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let factor = args.quantiser.gain * footprints.weights[corner][lane];
                    let a = factor * corners.free[0][corner][lane] * slopes.at[inputOf(coarser, 2 * pair, corner)][lane];
                    let b = factor * corners.free[1][corner][lane] * slopes.at[inputOf(coarser, 2 * pair + 1, corner)][lane] * second;
                    // A feature beyond its range may only come back.
                    sums[lane] = float2(select(a * corners.overshoot[0][corner][lane] < 0, 0.0, a),
                                        select(b * corners.overshoot[1][corner][lane] < 0, 0.0, b));
                }
                let before = coarser == 0 ? 0 : coarser - int(pair >= kFinePairs);
                args.cellGradients.add(args.tables[pair], 4 * before + corner, first, corners.cells[corner], sums);
            }
        }
    }
    // An overflow anywhere in the backward pass reaches every input's gradient.
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] = select(isFiniteBits(slopes.at[0][lane]), losses[lane], quietNaN());
    args.step.addLosses(losses);
}
