#include "export/per_thread.slang"
#include "export/field_shape.slang"

/// A NeuralField, in the units of the data that it was fitted to.
public struct EXPORT_TYPE
{
    public static const int kInputs = FIELD_INPUTS;
    public static const int kOutputs = FIELD_OUTPUTS;

    public StructuredBuffer<float4> weights;
    public StructuredBuffer<float2> cells;
    public StructuredBuffer<uint4> levels;
    /// For each input and then each output: its origin as the sum x + y, its unit z, and w = 1 / z.
    public StructuredBuffer<float4> scaling;
    HALVES_BUFFER

    public float[kOutputs] predict(float x[kInputs])
    {
        Model model;
        var y = model.forward(fieldWeights(OWN_WEIGHTS, cells, levels), scaled(x)).getSample(0);
        for (int i = 0; i < kOutputs; i++)
        {
            let column = scaling[kInputs + i];
            y[i] = y[i] * column.z + column.y + column.x;
        }
        return y;
    }

    /// The gradient at `x` of the outputs' sum, weighted by `outputGradient`.
    public float[kInputs] inputGradient(float x[kInputs], float outputGradient[kOutputs])
    {
        let field = fieldWeights(OWN_WEIGHTS, cells, levels);
        let inputs = scaled(x);
        Model model;
        model.forward(field, inputs);
        Batch<kOutputs> dy = {};
        for (int i = 0; i < kOutputs; i++)
            dy.at[i][0] = outputGradient[i] * scaling[kInputs + i].z;
        Accumulator unused;
        unused.replicas = 0;
        Batch<kInputs> dx = {};
        Encoding.addInputGradient(field.grids, inputs, model.backward<false>(field, unused, dy, 1e38), dx);
        for (int i = 0; i < kInputs; i++)
            dx.at[i][0] *= scaling[i].w;
        return dx.getSample(0);
    }

    internal Batch<kInputs> scaled(float x[kInputs])
    {
        Batch<kInputs> inputs = {};
        for (int i = 0; i < kInputs; i++)
            inputs.at[i][0] = (x[i] - scaling[i].x - scaling[i].y) * scaling[i].w;
        return inputs;
    }
}
