// The proposal of an ImportanceSampler whose flow, or mixture of flows, is the `Model` of flow_shape.slang.

#if FLOW_IS_MIXTURE
import tsnn.sampling.mixed_proposal;
typealias Defended = MixedProposal<FLOW_SIZE, FlowLayer>;
#else
import tsnn.sampling.proposal;
typealias Defended = Proposal<FLOW_SIZE, FlowLayer>;
#endif
