// The flow that the FLOW_* macros describe.

import recipes.user_code;
import tsnn.encodings.scalar;
import tsnn.flows.mixing;
import tsnn.flows.piecewise_linear;
import tsnn.flows.piecewise_quadratic;
import tsnn.flows.rational_quadratic;
__exported import tsnn.flows.density;

typealias Flow = CouplingFlow<FLOW_SIZE, FLOW_SLOTS, FLOW_FEATURES, FLOW_INPUTS, FLOW_WIDTH,
                              FLOW_HEAD_SIZE, FLOW_ENCODING, FLOW_MIXING, FLOW_TRUNK,
                              FLOW_ACTIVATION, FLOW_SPLINE>;
typealias Model = Density<FLOW_SIZE, Flow>;
typealias State = FlowState<FLOW_SIZE>;
