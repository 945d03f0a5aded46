// Selects the implementation of contract.slang.

#if defined(TSNN_BACKEND_CPU)
__exported import tsnn.backends.cpu;
#elif defined(TSNN_TF32)
__exported import tsnn.backends.tf32;
#elif defined(TSNN_BACKEND_MMA)
__exported import tsnn.backends.mma;
#elif defined(TSNN_BACKEND_COOPMAT)
__exported import tsnn.backends.coopmat;
#elif defined(TSNN_BACKEND_COOPVEC)
__exported import tsnn.backends.coopvec;
#else
__exported import tsnn.backends.portable;
#endif
