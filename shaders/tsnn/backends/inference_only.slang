// The rest of the contract, for a back end that cannot train. A kernel that calls these does not compile.

import tsnn.backends.storage;

void refuseTraining() { static_assert(false, "This back end only evaluates networks, and cannot train them."); }

void addOverGroup(Accumulator accumulator, uint index, float value) { refuseTraining(); }
void storeHalfCopy(RWByteAddressBuffer halves, uint index, float value) { refuseTraining(); }
