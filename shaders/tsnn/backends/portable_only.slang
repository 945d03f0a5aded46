// For code in which each thread works alone. The other back ends need their whole group.

#if defined(TSNN_BACKEND_CPU) || defined(TSNN_BACKEND_MMA) || defined(TSNN_BACKEND_COOPMAT)
#error "An exported model needs the portable back end or cooperative vectors. Define no TSNN_BACKEND macro but TSNN_BACKEND_COOPVEC."
#endif
