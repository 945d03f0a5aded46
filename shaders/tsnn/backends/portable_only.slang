// For code in which each thread works alone. The other back ends need their whole group.

#if defined(TSNN_BACKEND_CPU) || defined(TSNN_BACKEND_MMA) || defined(TSNN_BACKEND_COOPMAT)
#error "An exported model needs the portable back end. Compile it without a TSNN_BACKEND macro."
#endif
