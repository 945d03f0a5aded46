// Calls the user's function on rows. The CALL_* macros give its type and its rows' lengths.

import recipes.user_code;
import tsnn.rows;

struct Arguments
{
    RowRange range;
    InputRows given;
    /// The gradient at the function's results.
    InputRows slopes;
    OutputRows result;
}

float[N] readRow<let N : int>(InputRows rows, uint row)
{
    float values[N];
    for (int i = 0; i < N; i++)
        values[i] = rows.get(row, i);
    return values;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void callRows(uint3 thread: SV_DispatchThreadID, uniform Arguments args)
{
    let first = beginThread(thread);
    for (uint row = first; row < min(first + kLanes, args.range.count); row++)
    {
        let given = readRow<CALL_GIVEN>(args.given, row);
#if CALL_BACKWARD
        let results = CALL_FUNCTION.runBackward(given, readRow<CALL_RESULTS>(args.slopes, row));
#else
        let results = CALL_FUNCTION.run(given);
#endif
        for (int i = 0; i < results.getCount(); i++)
            args.result.set(row, i, results[i]);
    }
}
