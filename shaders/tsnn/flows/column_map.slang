// What a coupling does to one coordinate of a thread's samples, given P parameters for each.

__exported import tsnn.flows.state;

interface IColumnMap<let P : int>
{
    /// Maps `values`, and returns the forward map's log slopes.
    static float[kLanes] apply<let Inverse : bool>(Wire wire, __constref Batch<P> parameters, inout float values[kLanes]);

    /// `values` are on the data's side. This carries the loss's `slopes` from the latent side to the
    /// data's. If `OfInverse`, it carries both values and slopes to the latent side instead. It returns
    /// the gradient at the parameters, clipped to `limit` if `Clip`.
    static Batch<P> backward<let OfInverse : bool, let Clip : bool>(
        Wire wire, __constref Batch<P> parameters, inout float values[kLanes], inout float slopes[kLanes],
        float logDetSlopes[kLanes], float limit);
}

struct SplineMap<let P : int, Spline : ISpline<P>> : IColumnMap<P>
{
    typealias T = Transform<P, Spline>;

    [ForceInline]
    static float[kLanes] apply<let Inverse : bool>(Wire wire, __constref Batch<P> parameters, inout float values[kLanes])
    {
        float logSlopes[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
        {
            Mapped mapped;
            if (Inverse)
                mapped = T.inverse(values[lane], parameters.getSample(lane), wire.domain);
            else
                mapped = T.forward(values[lane], parameters.getSample(lane), wire.domain);
            values[lane] = clamp(mapped.value, -kCoordinateLimit, kCoordinateLimit);
            logSlopes[lane] = mapped.logSlope;
        }
        return logSlopes;
    }

    /// The inverse is differentiated implicitly: x moves with y and the parameters so as to keep
    /// forward(x) = y.
    static Batch<P> backward<let OfInverse : bool, let Clip : bool>(
        Wire wire, __constref Batch<P> parameters, inout float values[kLanes], inout float slopes[kLanes],
        float logDetSlopes[kLanes], float limit)
    {
        Batch<P> dParameters;
        for (int lane = 0; lane < kLanes; lane++)
        {
            var x = diffPair(values[lane]);
            var p = diffPair(parameters.getSample(lane));
            if (OfInverse)
            {
                let mapped = T.forward(x.p, p.p, wire.domain);
                bwd_diff(T.forward)(x, p, wire.domain, { 0.0, logDetSlopes[lane] });
                values[lane] = clamp(mapped.value, -kCoordinateLimit, kCoordinateLimit);
                slopes[lane] = (slopes[lane] + x.d) * exp(-mapped.logSlope);
            }
            bwd_diff(T.forward)(x, p, wire.domain, { OfInverse ? -slopes[lane] : slopes[lane], logDetSlopes[lane] });
            if (!OfInverse)
                slopes[lane] = x.d;
            [ForceUnroll]
            for (int i = 0; i < P; i++)
                dParameters.at[i][lane] = Clip ? clipped(p.d[i], limit) : p.d[i];
        }
        return dParameters;
    }
}

/// The first M rows of `batch`, with zeros where it has fewer.
Batch<M> resized<let M : int, let N : int>(__constref Batch<N> batch)
{
    Batch<M> result;
    [unroll]
    for (int i = 0; i < M; i++)
        for (int lane = 0; lane < kLanes; lane++)
            result.at[i][lane] = i < N ? batch.at[min(i, N - 1)][lane] : 0;
    return result;
}

/// `First` for the coordinates whose wires have this `Index`, and `Rest` for the others. `First`
/// reads the first Q parameters.
struct EitherMap<let Index : int, let Q : int, let P : int, First : IColumnMap<Q>, Rest : IColumnMap<P>> : IColumnMap<P>
{
    static float[kLanes] apply<let Inverse : bool>(Wire wire, __constref Batch<P> parameters, inout float values[kLanes])
    {
        if (wire.map != Index)
            return Rest.apply<Inverse>(wire, parameters, values);
        var own = resized<Q, P>(parameters);
        return First.apply<Inverse>(wire, own, values);
    }

    static Batch<P> backward<let OfInverse : bool, let Clip : bool>(
        Wire wire, __constref Batch<P> parameters, inout float values[kLanes], inout float slopes[kLanes],
        float logDetSlopes[kLanes], float limit)
    {
        if (wire.map != Index)
            return Rest.backward<OfInverse, Clip>(wire, parameters, values, slopes, logDetSlopes, limit);
        var own = resized<Q, P>(parameters);
        var dOwn = First.backward<OfInverse, Clip>(wire, own, values, slopes, logDetSlopes, limit);
        return resized<P, Q>(dOwn);
    }
}
