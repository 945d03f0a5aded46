// Teaches a network a picture, with the Slang library alone: `train` and `optimize` make a step,
// and `infer` draws what it has learnt.

import tsnn.encodings.scalar;
import tsnn.losses.batch_loss;
import tsnn.nn.network;
import tsnn.optimizers.optimizer;
import tsnn.random;

/// Two coordinates, each as 8 sines and cosines, then two hidden layers of 32, then a colour.
typealias Layers = Chain<16, 32, 3, Layer<16, 32, Identity, true>,
                         Chain<32, 32, 3, Layer<32, 32, SiLU, true>, Layer<32, 3, SiLU, true>>>;

Network<16, 3, Layers> network;
/// The same buffers as the network's, for writing, and the optimiser's own.
DenseState state;

/// What a renderer would find by tracing paths.
float3 truth(float2 uv)
{
    return 0.5 + 0.5 * cos(14 * length(uv - float2(0.4, 0.55)) + 3 * uv.x + float3(0, 2, 4));
}

Batch<16> encoded(Batch<2> uv)
{
    Batch<16> features = {};
    for (int lane = 0; lane < kLanes; lane++)
        for (int i = 0; i < 16; i++)
            features.at[i][lane] = Frequency.feature(uv.at[i / 8][lane], i % 8);
    return features;
}

/// Tells the host how many floats the weights take, and how many samples a thread carries.
[shader("compute")]
[numthreads(1, 1, 1)]
void describe(uniform RWStructuredBuffer<uint> sizes)
{
    sizes[0] = Layers.size();
    sizes[1] = kLanes;
}

/// Fills one layer's matrix and moves `offset` to the next. Biases and padding stay zero.
void randomize<let In : int, let Out : int>(uint seed, inout uint offset)
{
    for (uint i = 0; i < In * Out; i++)
    {
        let draw = 2 * toUnitInterval(randomWords(uint2(1, seed), offset + i, 0).w) - 1;
        state.values[offset + DenseLayout<In, Out, true>.index(i / In, i % In)] = draw * sqrt(3.0 / In);
    }
    offset += DenseLayout<In, Out, true>.kSize;
}

[shader("compute")]
[numthreads(1, 1, 1)]
void initialize(uniform uint seed)
{
    uint offset = 0;
    randomize<16, 32>(seed, offset);
    randomize<32, 32>(seed, offset);
    randomize<32, 3>(seed, offset);
}

/// Adds up the gradient over random places. Threads work as a group here: none may leave early.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void train(uint3 thread: SV_DispatchThreadID, uniform uint step)
{
    let first = beginThread(thread);
    Batch<2> uv = {};
    Batch<3> targets = {};
    for (int lane = 0; lane < kLanes; lane++)
    {
        let words = randomWords(uint2(2, 0), first + lane, step);
        let place = float2(toUnitInterval(words.z), toUnitInterval(words.w));
        let colour = truth(place);
        uv.setSample(lane, { place.x, place.y });
        targets.setSample(lane, { colour.r, colour.g, colour.b });
    }
    var features = diffPair(encoded(uv));
    Batch<3> slopes;
    batchLoss<L2, 3>(predict(features.p), targets, slopes);
    bwd_diff(predict)(features, slopes);
}

[Differentiable]
Batch<3> predict(Batch<16> features) { return network.evaluate(features); }

/// Takes a step of Adam, and clears the gradient. `step` counts from 1.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void optimize(uint3 thread: SV_DispatchThreadID, uniform uint step, uniform uint batchSize, uniform float learningRate)
{
    let first = beginThread(thread);
    StepSettings settings = {};
    settings.rule = { learningRate, 0.9, 0.99, 1e-8 };
    settings.gradientScale = 1.0 / batchSize;
    settings.gradientLimit = 1;
    if (first < state.count)
        state.step<Adam>(first, settings, step, false);
}

/// A square picture: the network's on the left, and the truth on the right.
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void infer(uint3 thread: SV_DispatchThreadID, uniform uint side, uniform RWStructuredBuffer<float4> picture)
{
    let first = beginThread(thread);
    Batch<2> uv = {};
    for (int lane = 0; lane < kLanes; lane++)
        uv.setSample(lane, { ((first + lane) % side + 0.5) / side, ((first + lane) / side + 0.5) / side });
    let colours = predict(encoded(uv));
    for (int lane = 0; lane < kLanes && first + lane < side * side; lane++)
    {
        let pixel = (first + lane) / side * 2 * side + (first + lane) % side;
        picture[pixel] = float4(colours.at[0][lane], colours.at[1][lane], colours.at[2][lane], 1);
        picture[pixel + side] = float4(truth(float2(uv.at[0][lane], uv.at[1][lane])), 1);
    }
}
