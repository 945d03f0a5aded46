// The field that the FIELD_* macros describe.

import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
import tsnn.nn.field;

typealias Encoding = FIELD_ENCODING;
typealias Model = Field<FIELD_INPUTS, FIELD_FEATURES, FIELD_OUTPUTS, Encoding, FIELD_LAYERS, FIELD_OUTPUT_ACTIVATION>;

[ForceInline]
FieldWeights fieldWeights(Weights network, StructuredBuffer<float2> cells, StructuredBuffer<uint4> levels)
{
    FieldWeights weights;
    weights.network = network;
    weights.grids.cells.values = cells;
    weights.grids.cells.offset = 0;
    weights.grids.levels = levels;
    return weights;
}
