// Selects the back end. Nothing outside backends/ knows which one it is.

__exported import tsnn.backends.cells;
__exported import tsnn.backends.contract;
__exported import tsnn.backends.heads;
__exported import tsnn.backends.hints;
__exported import tsnn.backends.holding;
__exported import tsnn.backends.rounds;
__exported import tsnn.backends.stash;
__exported import tsnn.backends.team;

#if defined(TSNN_BACKEND_CPU)
__exported import tsnn.backends.cpu;
#elif defined(TSNN_BACKEND_MMA)
__exported import tsnn.backends.mma;
#elif defined(TSNN_BACKEND_COOPMAT)
__exported import tsnn.backends.coopmat;
#else
__exported import tsnn.backends.portable;
#endif
