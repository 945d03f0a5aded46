// The types and helpers with which a user writes an architecture.

/// A network, inside a function of one sample. Call it once.
///
/// It does not compute: it keeps its input, and answers with the output that it was handed.
/// custom/architecture.slang runs the real network on whole tiles, between runs of the function.
struct Net<let In : int, let Out : int> : IDifferentiable
{
    float input[In];
    float output[Out];
    no_diff float calls;

    [mutating]
    [Differentiable]
    float[Out] operator()(float x[In])
    {
        input = x;
        calls += 1;
        return output;
    }
}

/// Joins two arrays: the values of `first`, then those of `second`.
[BackwardDerivative(concatBackward)]
float[A + B] concat<let A : int, let B : int>(float first[A], float second[B])
{
    float both[A + B];
    [unroll]
    for (int i = 0; i < A; i++)
        both[i] = first[i];
    [unroll]
    for (int i = 0; i < B; i++)
        both[A + i] = second[i];
    return both;
}

void concatBackward<let A : int, let B : int>(inout DifferentialPair<float[A]> first,
                                              inout DifferentialPair<float[B]> second, float dBoth[A + B])
{
    first = diffPair(first.p, slice<0, A>(dBoth));
    second = diffPair(second.p, slice<A, B>(dBoth));
}

/// Returns `Count` values of an array, beginning at index `Start`.
[BackwardDerivative(sliceBackward)]
float[Count] slice<let Start : int, let Count : int, let N : int>(float values[N])
{
    static_assert(Start >= 0 && Start + Count <= N, "The slice goes past the end of the array.");
    float part[Count];
    [unroll]
    for (int i = 0; i < Count; i++)
        part[i] = values[Start + i];
    return part;
}

void sliceBackward<let Start : int, let Count : int, let N : int>(inout DifferentialPair<float[N]> values,
                                                                  float dPart[Count])
{
    float gradient[N] = {};
    [unroll]
    for (int i = 0; i < Count; i++)
        gradient[Start + i] = dPart[i];
    values = diffPair(values.p, gradient);
}
