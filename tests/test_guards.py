"""Faults in the user's Slang are errors with its line, and leave the process and the device usable.

Every "endless" loop that may run on a GPU ends by itself after a minute or so, should a guard fail.
"""

import concurrent.futures
import contextlib
import signal
import threading

import numpy as np
import pytest

import tsnn_lab as tl
from tsnn_lab.base._interrupts import deferred

RISKY = tl.Slang("""static const int N = 6;
static const float table[N / 2] = { 1, 2, 3 };
struct Pair { float at[2]; float get(int i) { return at[i]; } }
float spin(float x)
{
    for (uint turns = 0;; turns++)
        if ((x = abs(sin(x)) + 1) < 0 || turns == 2000000000) return x;
}
float risky(int test, int a, int b)
{
    float3 v = float3(10, 20, 30);
    float2x2 m = float2x2(1, 2, 3, 4);
    Pair pair = { { 5, 6 } };
    let whole = test == 0 ? a / b : 0;
    if (test == 1) a %= b;
    if (test == 2) a = (int2(4, a) / int2(2, b)).y;
    if (test == 3) return table[a];
    if (test == 4) v[a] = 7;
    if (test == 5) return m[a][b];
    if (test == 6) return pair.get(a);
    if (test == 7) return spin(a);
    if (test == 8) return float(a) / b + 2.0 * a / b;
    if (test == 9) return b != 0 && 2 * a / b > 0 && a < 3 ? table[a] : -1;
    while (test == 10 && b > 0) a += b-- % 2;
    return whole + a + v.y;
}""")
LOWEST = -(2**31)
software_gpu = pytest.mark.software_gpu


@software_gpu
def test_sound_calls_give_their_results(device):
    cases = {
        (0, -7, 2): 10, (1, 7, 4): 23, (2, 9, -1): 11, (3, 2, 0): 3, (4, 1, 0): 8, (5, 1, 0): 3,
        (6, 1, 0): 6, (8, 1, 0): np.inf, (9, 7, 0): -1, (9, 7, 1): -1, (10, 0, 20_000): 10_020,
    }  # fmt: skip
    assert RISKY(*np.array(list(cases)).T, device=device).tolist() == list(cases.values())


@software_gpu
@pytest.mark.parametrize(
    ("arguments", "report"),
    [
        ((0, 1, 0), r"divided by zero at your Slang:14\n    let whole"),
        ((0, LOWEST, -1), "overflows, at your Slang:14"),
        ((1, 1, 0), "divided by zero at your Slang:15"),
        ((2, 1, 0), "divided by zero at your Slang:16"),
        ((3, 3, 0), "index 3 is outside a length of 3 at your Slang:17"),
        ((4, -(10**9), 0), "index -1000000000 is outside a length of 3 at your Slang:18"),
        ((5, 2, 0), "index 2 is outside a length of 2 at your Slang:19"),
        ((5, 0, -1), "index -1 is outside a length of 2 at your Slang:19"),
        ((6, 2, 0), "index 2 is outside a length of 2 at your Slang:3"),
    ],
)
def test_a_fault_in_one_row_is_an_error_with_its_line(device, arguments, report):
    rows = np.tile([3, 0, 0], (1000, 1))
    rows[700] = arguments
    with pytest.raises(tl.ShaderError, match=report):
        RISKY(*rows.T, device=device)
    assert RISKY(3, 1, 0, device=device) == 2


@software_gpu
def test_an_endless_loop_that_no_interrupt_can_reach_is_an_error(device, monkeypatch):
    monkeypatch.setenv("TSNN_LAB_LOOP_SECONDS", "1")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        work = pool.submit(RISKY, 7, np.arange(100), 0, device=device)
        with pytest.raises(tl.ShaderError, match="loop did not end at your Slang:6"):
            work.result()
    assert RISKY(3, 1, 0, device=device) == 2


@contextlib.contextmanager
def interrupted():
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt), deferred():
            yield
    finally:
        timer.cancel()


@pytest.mark.parametrize("stuck", [0, 999], ids=["first row", "last row"])
def test_an_interrupt_ends_a_loop_in_any_worker(device, stuck):
    if device not in ("cpu", "cuda"):
        pytest.skip("only the limit ends a loop on this device")
    RISKY(3, 1, 0, device=device)
    with interrupted():
        RISKY(np.where(np.arange(1000) == stuck, 7, 3), 1, 0, device=device)
        pytest.fail("the loop ran to its end")
    assert RISKY(3, 1, 0, device=device) == 2


def test_a_loop_whose_result_is_unused_is_not_compiled_away():
    idle = tl.Slang("float idle(float x) { while (x >= 0) x *= 0.5; return 1; }")
    assert idle(-1, device="cpu") == 1
    with interrupted():
        idle(1, device="cpu")
        pytest.fail("the loop was left out")


@software_gpu
def test_guards_leave_the_derivative_of_loops_and_branches_alone(device):
    function = tl.Slang("""[Differentiable] float f(float x[4], int n)
    {
        float y = 1;
        [MaxIters(5)]
        for (int i = 0; i < n; i++)
        {
            if (i > 0) y += x[i - 1] / x[4 / i - 1];
            if (i == 4) break;
            y = sin(y * x[i]) / n;
        }
        for (int i = 0; i < 3; i++) y *= x[i == 0 ? 3 : i];
        return y;
    }""")

    def twin(x, n):
        y = 1
        for i in range(n):
            y += x[i - 1] / x[4 // i - 1] if i else 0
            y = np.sin(y * x[i]) / n if i < 4 else y
        return y * x[1:].prod()

    x = np.array([0.7, 1.3, 0.9, 1.6])
    expected = [[twin(x + h, n) - twin(x - h, n) for h in 1e-6 * np.eye(4)] for n in range(6)]
    found = function.gradient(x, np.arange(6), device=device)
    assert np.allclose(found, np.array(expected) / 2e-6, atol=2e-3)


@software_gpu
def test_the_gradient_is_right_where_two_indices_are_equal(device):
    function = tl.Slang("""[Differentiable] float f(float x[3], float3 v, int k)
    {
        float sums[2] = {}, unused[2][2];
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                sums[k] += x[i] * x[j];
        return sums[0] + sums[1] + v[k] * v[0];
    }""")
    at_x, at_v = function.gradient([1, 2, 3], [4, 5, 6], [0, 1], device=device)
    assert (at_x == 12).all() and at_v.tolist() == [[8, 0, 0], [5, 4, 0]]


@software_gpu
def test_guards_leave_unusual_source_as_it_was(device):
    if device in ("cpu", "cuda"):
        pytest.skip("these devices do not edit the source")
    odd = tl.Slang("""#define K 3
#define EACH(i, n) for (int i = 0; i < n; i++)
#define HALF(x) (x / 2)
namespace A { static const int t[2] = {1,2}; int g(int n){ return n; } }
struct V { float d[K]; __subscript(int i) -> float { get { return d[i]; } } }
V operator/(V v, float s) { EACH(i, K) v.d[i] /= s; return v; }
float sum<let N : int>(float a[N]) { float s = 0; EACH(i, N) s += a[i] / N; return s; }
void fill(out float a[K], int n)
{
    int i = 0;
    do { a[i++] = n; } while (i < K);
    while (true) { if (n > 0) return; n++; }
}
int first(int n) { while (true) { if (n % 7 == 0) return n; n++; } }
float odd(float x, int n, uint2 u, float3x3 m)
{
    static const int M = K * 2; let H = M / 2;
    float b[M / 2], c[M]; fill(b, n);
    V v = { b }; v = v / x;
    if (n > 1) x /= n; else x %= 2.0 * n + 1;
    float y = (float)n / -n + 1e-3 / n + 1 / x + HALF(x);
    y += A::t[n % 2] / A::g(n) + m[n % 3].x / (u / 2).y + (m / x)[0][0];
    for (int i = 0; i < 2; i++) for (;;) { if (y > -1e9) break; else continue; }
    switch (n) { case M / 2: y += n / u.x; break; default: break; }
    return y + v[n / 4] + sum(b) + first(n) + (n > 0 ? 6 / n : 0) + u[n % 2] % n; // a / b
}""")
    arguments = (1.5, 3, [4, 6], np.arange(9.0).reshape(3, 3))
    assert odd(*arguments, device=device) == pytest.approx(odd(*arguments, device="cpu"))


def test_huge_arrays_work_or_are_refused():
    source = """float f(int n) {{ float a[{}]; for (int i = 0; i < n; i++) a[i] = i;
        return a[n / 2]; }}"""
    assert tl.Slang(source.format(5_000_000))(5_000_000, device="cpu") == 2_500_000
    with pytest.raises(tl.ShaderError, match="381 MiB of local variables"):
        tl.Slang(source.format(100_000_000))(10, device="cpu")


def test_a_global_that_nothing_would_set_is_refused():
    with pytest.raises(tl.ShaderError, match=r"global scale .*static const"):
        tl.Slang("float scale = 2; float f(float x) { return scale * x; }")(1)


def test_elementary_functions_hold_over_the_range_of_floats():
    function = tl.Slang("float3 f(float x) { return float3(exp(x), sin(x), cos(float2(x)).y); }")
    x = np.float32([-1e8, -1000, -80, 0.5, 88.5, 89, 3e6, np.inf, np.nan]).astype(float)
    with np.errstate(all="ignore"):
        expected = np.c_[np.exp(x), np.sin(x), np.cos(x)].astype(np.float32)
    found = function(x, device="cpu")
    assert np.allclose(found[:, 0], expected[:, 0], rtol=1e-5, atol=0, equal_nan=True)
    assert np.allclose(found[:, 1:], expected[:, 1:], atol=1e-6, equal_nan=True)


PICKY = tl.Slang("""[Differentiable] float picky(float p, no_diff float t)
{
    float x = 1;
    [MaxIters(2)]
    for (uint turns = 0; t > 100 && turns < 2000000000; turns++) x = abs(sin(x)) + 1;
    return (p - t) * (p - t) * x * (6 / int(t));
}""")


def test_a_models_kernels_are_guarded_too(device):
    x = np.random.default_rng(0).random((500, 2))
    field = tl.NeuralField(network=tl.nn.MLP((16,)), loss=PICKY, steps=20, device=device)
    with pytest.raises(tl.ShaderError, match="divided by zero at your Slang:6"):
        field.fit(x, x[:, 0], progress=False)
    assert np.isfinite(field.fit(x, 1 + x[:, 0], progress=False).predict(x)).all()
    if device in ("cpu", "cuda"):
        with interrupted():
            field.fit(x, 200 + x[:, 0], progress=False)
            pytest.fail("the loop ran to its end")
