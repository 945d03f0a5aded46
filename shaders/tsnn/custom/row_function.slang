// A function of one sample, with its arguments and its results each laid out as a row of floats.

__exported import tsnn.backends.checks;

interface IRowFunction<let In : int, let Out : int>
{
    static float[Out] run(float given[In]);
}

interface IDifferentiableRowFunction<let In : int, let Out : int> : IRowFunction<In, Out>
{
    /// Returns the gradient at `given`, from the gradient at the results.
    static float[In] runBackward(float given[In], float dResults[Out]);
}

/// A differentiable function of one argument, such as an activation or an encoding.
interface IUnaryFunction<let In : int, let Out : int> : IDifferentiableRowFunction<In, Out>
{
    /// The first and the second derivative of the results as `given` moves along `direction`.
    static float[Out] runForward(float given[In], float direction[In]);
    static float[Out] runForwardTwice(float given[In], float direction[In]);
}

/// A type that can lie in a row. Whole numbers keep their bits there, and a bool is 0 or 1.
interface IRowValue
{
    static int floatCount();
    static This readFrom<let N : int>(float row[N], int at);
    void writeTo<let N : int>(inout float row[N], int at);
}

extension float : IRowValue
{
    static int floatCount() { return 1; }
    static This readFrom<let N : int>(float row[N], int at) { return row[at]; }
    void writeTo<let N : int>(inout float row[N], int at) { row[at] = this; }
}

extension int : IRowValue
{
    static int floatCount() { return 1; }
    static This readFrom<let N : int>(float row[N], int at) { return asint(row[at]); }
    void writeTo<let N : int>(inout float row[N], int at) { row[at] = asfloat(this); }
}

extension uint : IRowValue
{
    static int floatCount() { return 1; }
    static This readFrom<let N : int>(float row[N], int at) { return asuint(row[at]); }
    void writeTo<let N : int>(inout float row[N], int at) { row[at] = asfloat(this); }
}

extension bool : IRowValue
{
    static int floatCount() { return 1; }
    static This readFrom<let N : int>(float row[N], int at) { return row[at] != 0; }
    void writeTo<let N : int>(inout float row[N], int at) { row[at] = float(this); }
}

extension<T : IRowValue, let Length : int> vector<T, Length> : IRowValue
{
    static int floatCount() { return Length; }

    static This readFrom<let N : int>(float row[N], int at)
    {
        This values;
        [ForceUnroll]
        for (int i = 0; i < Length; i++)
            values[i] = T.readFrom(row, at + i);
        return values;
    }

    void writeTo<let N : int>(inout float row[N], int at)
    {
        [ForceUnroll]
        for (int i = 0; i < Length; i++)
            this[i].writeTo(row, at + i);
    }
}

extension<let Rows : int, let Columns : int> matrix<float, Rows, Columns> : IRowValue
{
    static int floatCount() { return Rows * Columns; }

    static This readFrom<let N : int>(float row[N], int at)
    {
        This values;
        [ForceUnroll]
        for (int i = 0; i < Rows; i++)
            values[i] = vector<float, Columns>.readFrom(row, at + i * Columns);
        return values;
    }

    void writeTo<let N : int>(inout float row[N], int at)
    {
        [ForceUnroll]
        for (int i = 0; i < Rows; i++)
            this[i].writeTo(row, at + i * Columns);
    }
}

extension<T : IRowValue, let Length : int> Array<T, Length> : IRowValue
{
    static int floatCount() { return Length * T.floatCount(); }

    static This readFrom<let N : int>(float row[N], int at)
    {
        This values;
        [unroll]
        for (int i = 0; i < Length; i++)
            values[i] = T.readFrom(row, at + i * T.floatCount());
        return values;
    }

    void writeTo<let N : int>(inout float row[N], int at)
    {
        [unroll]
        for (int i = 0; i < Length; i++)
            this[i].writeTo(row, at + i * T.floatCount());
    }
}
