// In debug mode these keep a call's arguments, for the report of a fault in it (cpu_checks.h).

void beginCall()
{
#if defined(TSNN_CHECKED)
    __intrinsic_asm "tsnn::beginCall()";
#endif
}

/// Records one argument. `scalar` serves only to give the type of the numbers in `Value`.
void noteArgument<Scalar, Value>(Scalar scalar, __constref Value value)
{
#if defined(TSNN_CHECKED)
    __intrinsic_asm "tsnn::noteArgument<$T0>(*$1)";
#endif
}
