// Included to give the user's function the interface of tsnn/custom/row_function.slang.
//
//   USER_FUNCTION        Its name. It returns a `Result`, which comes first among the results.
//   USER_GIVEN, USER_RESULTS   The lengths of the two rows.
//   USER_PARAMETERS      Calls one of its three arguments for each parameter, with the parameter's
//                        name, its type, its scalars' type and its place in the given row. A network
//                        has its sizes, and also a place among the results: for its input, and
//                        then its number of calls.
//   USER_ARGUMENTS       Those names.
//   USER_DIFFERENTIABLE  Whether the derivative is wanted.
//   USER_UNARY           Defined if the function is a part of one parameter, of type `Type0`.

#define IGNORE(name, Type, Scalar, at)
#define NOTE(name, Type, Scalar, at) noteArgument(Scalar(0), Type.readFrom(given, at));
#define READ(name, Type, Scalar, at) let name = Type.readFrom(given, at);
#define READ_PAIR(name, Type, Scalar, at) var name = diffPair(Type.readFrom(given, at));
#define WRITE_SLOPE(name, Type, Scalar, at) name.d.writeTo(dGiven, at);

#define IGNORE_NET(name, In, Out, at, inputAt)
#define READ_NET(name, In, Out, at, inputAt) \
    Net<In, Out> name = { {}, Array<float, Out>.readFrom(given, at), 0.0 };
#define WRITE_NET(name, In, Out, at, inputAt) \
    name.input.writeTo(results, inputAt); \
    results[inputAt + In] = name.calls;
#define READ_NET_PAIR(name, In, Out, at, inputAt) \
    READ_NET(name##Value, In, Out, at, inputAt) \
    var name##Slope = Net<In, Out>.dzero(); \
    name##Slope.input = Array<float, In>.readFrom(dResults, inputAt); \
    var name = diffPair(name##Value, name##Slope);
#define WRITE_NET_SLOPE(name, In, Out, at, inputAt) name.d.output.writeTo(dGiven, at);

#if defined(USER_UNARY)
/// With `no_diff` on `direction`, differentiating this crashes the compiler.
[Differentiable]
Result derivativeAlong(Type0 x, Type0 direction) { return fwd_diff(USER_FUNCTION)(diffPair(x, direction)).d; }

struct Function : IUnaryFunction<USER_GIVEN, USER_RESULTS>
#elif USER_DIFFERENTIABLE
struct Function : IDifferentiableRowFunction<USER_GIVEN, USER_RESULTS>
#else
struct Function : IRowFunction<USER_GIVEN, USER_RESULTS>
#endif
{
    static void noteArguments(float given[USER_GIVEN])
    {
#if defined(TSNN_CHECKED)
        beginCall();
        USER_PARAMETERS(NOTE, NOTE, IGNORE_NET)
#endif
    }

    static float[USER_RESULTS] run(float given[USER_GIVEN])
    {
        noteArguments(given);
        USER_PARAMETERS(READ, READ, READ_NET)
        float results[USER_RESULTS];
        USER_FUNCTION(USER_ARGUMENTS).writeTo(results, 0);
        USER_PARAMETERS(IGNORE, IGNORE, WRITE_NET)
        return results;
    }

#if USER_DIFFERENTIABLE
    static float[USER_GIVEN] runBackward(float given[USER_GIVEN], float dResults[USER_RESULTS])
    {
        noteArguments(given);
        USER_PARAMETERS(READ, READ_PAIR, READ_NET_PAIR)
        bwd_diff(USER_FUNCTION)(USER_ARGUMENTS, Result.readFrom(dResults, 0));
        float dGiven[USER_GIVEN] = {};
        USER_PARAMETERS(IGNORE, WRITE_SLOPE, WRITE_NET_SLOPE)
        return dGiven;
    }
#endif

#if defined(USER_UNARY)
    static float[USER_RESULTS] runForward(float given[USER_GIVEN], float direction[USER_GIVEN])
    {
        noteArguments(given);
        float results[USER_RESULTS];
        derivativeAlong(Type0.readFrom(given, 0), Type0.readFrom(direction, 0)).writeTo(results, 0);
        return results;
    }

    static float[USER_RESULTS] runForwardTwice(float given[USER_GIVEN], float direction[USER_GIVEN])
    {
        noteArguments(given);
        let way = Type0.readFrom(direction, 0);
        float results[USER_RESULTS];
        fwd_diff(derivativeAlong)(diffPair(Type0.readFrom(given, 0), way), diffPair(way)).d.writeTo(results, 0);
        return results;
    }
#endif
}
