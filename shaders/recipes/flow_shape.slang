// The flow, or the mixture of flows, that the FLOW_* macros describe.

import recipes.user_code;
import tsnn.encodings.scalar;
import tsnn.flows.column_map;
import tsnn.flows.conditioner_input;
import tsnn.flows.coupling;
import tsnn.flows.mixing;
import tsnn.flows.rational_quadratic;
__exported import tsnn.flows.flow;
// Every import lengthens the compile, so the rarer parts come only where they are used.
#if FLOW_HAS_PIECEWISE
import tsnn.flows.piecewise_linear;
import tsnn.flows.piecewise_quadratic;
#endif
#if FLOW_HAS_WHITENING
import tsnn.flows.whitening;
#endif
#if defined(USER_IMPORTS)
import tsnn.flows.custom;
#endif

#if FLOW_IS_MIXTURE
__exported import tsnn.flows.mixture;
typealias Model = Mixture<FLOW_SIZE, FLOW_LAYER, FLOW_PRIOR>;
#else
typealias Model = Flow<FLOW_SIZE, FLOW_LAYER, FLOW_PRIOR>;
#endif
typealias State = FlowState<FLOW_SIZE>;
typealias FlowLayer = FLOW_LAYER;
