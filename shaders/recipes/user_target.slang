// Calls the user's target. No other module imports the user's code, so its names clash with none.

import user_code;

/// Without a context, TARGET_CONTEXT_ROOM is 1.
float callUserTarget(float x[TARGET_COLUMNS], float context[TARGET_CONTEXT_ROOM])
{
#if TARGET_CONTEXT > 0
    return TARGET_NAME(x, context);
#else
    return TARGET_NAME(x);
#endif
}
