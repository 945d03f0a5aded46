// Guards for the user's functions on Vulkan, Direct3D 12 and Metal, where the emitted code cannot
// be edited. runtime/backends/graphics/_guards.py puts the calls into the user's source.
// A site is a line of that source. A thread notes its fault and runs on, while every long loop ends.

/// The first fault, its site, index and count, and the turns that a thread's loops may take.
RWStructuredBuffer<Atomic<uint>> tsnnGuard;

namespace TsnnGuard
{

/// As in runtime/_guards.py and guards.h.
enum Fault : uint { None, BadIndex, ZeroDivisor, Overflow, EndlessLoop }

static uint gTurns = 0;
static bool gIsStopped = false;

void fail(Fault fault, uint site, int index = 0, int count = 0)
{
    if (tsnnGuard[0].compareExchange(0, uint(fault)) != 0)
        return;
    tsnnGuard[1].store(site);
    tsnnGuard[2].store(uint(index));
    tsnnGuard[3].store(uint(count));
}

/// Whether a loop may take another turn. These targets have no clock in common, so it counts the turns.
bool goesOn(uint site)
{
    if (++gTurns % 512 == 0)
    {
        if (gTurns >= tsnnGuard[4].load())
            fail(Fault.EndlessLoop, site);
        gIsStopped = tsnnGuard[0].load() != 0;
    }
    return !gIsStopped;
}

[ForceInline]
int within<let N : int>(int index, uint site)
{
    static_assert(N <= 65536, "An array in your Slang may hold up to 65,536 values on this device.");
    if (uint(index) < N)
        return index;
    fail(Fault.BadIndex, site, index, N);
    return 0;
}

[ForceInline] int index<T, let N : int>(uint site, T base[N], int i) { return within<N>(i, site); }
[ForceInline] int index<T, let N : int>(uint site, vector<T, N> base, int i) { return within<N>(i, site); }
[ForceInline] int index<T, let R : int, let C : int>(uint site, matrix<T, R, C> base, int i) { return within<R>(i, site); }
/// Any other type goes unchecked. `site` is an int here, so that the overloads above are preferred.
[ForceInline] int index<T>(int site, T base, int i) { return i; }

/// The overloads for whole numbers check a division, which the caller then makes.
[ForceInline]
bool divides<A : __BuiltinIntegerType, B : __BuiltinIntegerType>(uint site, A a, B b)
{
    if (b == B(0))
        fail(Fault.ZeroDivisor, site);
    else if (a < A(0) && a + a == A(0) && b < B(0) && b == B(-1))
        fail(Fault.Overflow, site);
    return true;
}

[ForceInline]
bool divides<A : __BuiltinIntegerType, B : __BuiltinIntegerType, let N : int>(uint site, vector<A, N> a, vector<B, N> b)
{
    [ForceUnroll]
    for (int i = 0; i < N; i++)
        divides(site, a[i], b[i]);
    return true;
}

[ForceInline]
bool divides<A : __BuiltinIntegerType, B : __BuiltinIntegerType, let N : int>(uint site, vector<A, N> a, B b)
{
    return divides(site, a, vector<B, N>(b));
}

[ForceInline]
bool divides<A : __BuiltinIntegerType, B : __BuiltinIntegerType, let N : int>(uint site, A a, vector<B, N> b)
{
    return divides(site, vector<A, N>(a), b);
}

[ForceInline] bool divides<A, B>(int site, A a, B b) { return true; }

}
