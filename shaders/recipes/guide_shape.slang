// The guide that the FLOW_* and FIELD_* macros describe, and the records that it learns from.

import recipes.user_code;
import tsnn.encodings.grid;
import tsnn.encodings.scalar;
import tsnn.encodings.spherical_harmonics;
__exported import recipes.flow_shape;
__exported import tsnn.rendering.guide;

typealias Encoding = FIELD_ENCODING;
typealias FieldLayers = FIELD_LAYERS;
typealias PathGuide = Guide<FLOW_SIZE, FlowLayer, FIELD_FEATURES, Encoding, FieldLayers>;

/// The points of a path that are guided, and that make records. The material alone draws the rest.
static const uint kGuidedPoints = 8;

/// The columns of a record, after the field's inputs. Light is the mean of the colours, in the guide's unit.
enum Record : uint
{
    Azimuth = kSurfaceInputs,
    Height,
    MaterialDensity,
    /// The light that was found by sampling the lights, and along the drawn direction.
    Direct,
    Incident,
    /// What the light that is scattered at the next point counts for.
    Factor,
    /// The field's estimate of the light that is scattered here.
    Expected,
    /// In a path's first record, how many it has.
    Length,
    Columns,
}
