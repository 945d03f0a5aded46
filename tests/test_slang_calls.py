"""The user's own Slang: reading it, calling it on arrays, and the `%%slang` cell."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from own_slang import ANGLE, GATED, POLAR, TWINS
from reference.network import slope
from support import relative_error, run_python

import tsnn_lab as tl
from tsnn_lab.slang._magic import functions_in
from tsnn_lab.slang._source import function_names

MIXED = tl.Slang("""
static const int K = 3;
typealias Table = uint[K];
int2 mixed(float2x3 m, Table u[2], bool flip, int i)
{
    return int2(int(m[1][2]) + int(u[1][0] >> 16), flip ? -i : i);
}
""")
MATRIX, TABLE = np.arange(6).reshape(2, 3), [[0, 0, 0], [2**32 - 1, 0, 0]]


@pytest.mark.software_gpu
def test_every_kind_of_type_goes_in_and_out_exactly(device):
    whole = np.array([-1, 1, 2**31 - 1, -(2**22) - 1])  # NaNs and subnormals, as floats
    found = MIXED(MATRIX, TABLE, [[False], [True]], whole, device=device)
    assert found.dtype == np.int32 and (found[..., 0] == 5 + 2**16 - 1).all()
    assert np.array_equal(found[..., 1], [whole, -whole])


@given(mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=5), st.integers(0, 99))
def test_leading_axes_broadcast(shapes, seed):
    p, t = (np.random.default_rng(seed).normal(size=(*s, 3)) for s in shapes.input_shapes)
    found = ANGLE(p, t, device="cpu")
    assert found.shape == shapes.result_shape
    assert np.allclose(found, TWINS[ANGLE](p, t), atol=1e-5)


def test_gradients_match_finite_differences(device):
    p, t = np.random.default_rng(0).normal(size=(2, 70_000, 3))
    expected = np.stack([slope(lambda p: TWINS[ANGLE](p, t), p, way) for way in np.eye(3)], axis=1)
    assert relative_error(ANGLE.gradient(p, t, device=device), expected) < 1e-4
    x = np.abs(p[:, :2])
    expected = [(slope(TWINS[POLAR], x, way) * t).sum(axis=1) for way in np.eye(2)]
    assert relative_error(POLAR.gradient(x, output_gradient=t, device=device).T, expected) < 1e-4


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: ANGLE([1, 2, 3]), r"angle\(float3 p, float3 t\) takes 2 arguments, got 1"),
        (lambda: ANGLE([1, 2, 3], [1, 2]), r"argument t .* \(\.\.\., 3\), got \(2,\)"),
        (lambda: ANGLE(np.ones((4, 3)), np.ones((5, 3))), r"\(4,\) and \(5,\), do not broadcast"),
        (lambda: ANGLE([1j, 2, 3], [1, 2, 3]), "cannot hold complex"),
        (lambda: ANGLE([1e300, 2, 3], [1, 2, 3]), r"cannot hold 1e\+300"),
        (lambda: ANGLE([[1, 2], 3], [1, 2, 3]), "not an array"),
        (lambda: ANGLE(np.ma.masked_equal([1, 2, 3], 2), [1, 2, 3]), "masked"),
        (lambda: MIXED(MATRIX, TABLE, True, 1.5), "argument i .* cannot hold float64"),
        (lambda: MIXED(MATRIX, TABLE, True, 2**31), "cannot hold 2147483648"),
        (lambda: MIXED(MATRIX, -MATRIX, True, 1), "cannot hold -1"),
        (lambda: MIXED.gradient(MATRIX, TABLE, True, 1), r"must be \[Differentiable\]"),
        (lambda: POLAR.gradient([1, 2]), "output_gradient="),
        (lambda: GATED(np.ones(9)), "Architecture"),
        (lambda: tl.Slang("float f(out float x) { x = 1; return 1; }")(1), "out or inout"),
        (lambda: tl.Slang("double f(float x) { return x; }")(1), "has the type double"),
        (lambda: tl.Slang("int f(int x) { return x; } bool f(bool x) { return x; }")(1), "one"),
        (lambda: tl.Slang("mine.slang"), "from_file"),
        (lambda: tl.Slang(ANGLE.source, "angel"), "Did you mean 'angle'"),
        (lambda: tl.Slang.from_file("absent.slang"), "Cannot read absent.slang"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_is_named(attempt, cause):
    with pytest.raises(tl.InputError, match=cause):
        attempt()


def test_only_top_level_functions_are_found():
    source = """
    #define TWICE(x) { x; x; }
    // float comment(float x) { }
    struct S { float method(float x) { return x; } }
    static const float table[2] = { sqrt(2), 1 };
    [BackwardDerivative(back)] float[2 * (1 + 1)] first(float x = f(1)) { if (x) { } /* } */ }
    vector<float, 2> second<let N : int>(float x[N]) { printf("}"); }
    func third(x: float) -> float[2] { }
    """
    assert function_names(source) == ["first", "second", "third"]
    assert tl.Slang(source).name == "third"
    assert tl.Slang("float target(float x) { }" + source).name == "target"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    source = "// ½ of it\nfloat half_of(float x)\n{ return x / 2; }\n"
    (tmp_path / "f.slang").write_text(source, encoding, newline="\r\n")
    assert tl.Slang.from_file(tmp_path / "f.slang") == tl.Slang(source, "half_of")


def test_functions_may_have_the_names_of_slangs_own():
    names = ["divide", "step", "distance", "lerp", "smoothstep", "select"]
    source = "".join(
        f"[Differentiable] float {name}(float x) {{ return {i} * x + no_diff step(0.5, x); }}\n"
        for i, name in enumerate(names)
    )
    functions = functions_in(source, [])
    assert [str(f.signature) for f in functions.values()] == [f"float {n}(float x)" for n in names]
    assert functions["step"](2) == 3 and functions["select"].gradient(2) == 5
    same_form = tl.Slang("""float dot<let N : int>(float a[N]) { return a[0] + a[N - 1]; }
    float lerp(float a, float b, float t) { float ends[2] = { a, b }; return dot(ends) + t; }""")
    assert same_form(1, 2, 3) == 6


@pytest.mark.software_gpu
def test_a_late_error_has_the_users_line_and_a_slow_compile_is_stopped(device, monkeypatch):
    """Only differentiating the loop shows that it needs a bound."""
    source = "[Differentiable] float f(float x)\n{\n while (x < 9) x *= x;\n return x;\n}"
    with pytest.raises(tl.ShaderError, match=r"your Slang:3"):
        tl.Slang(source).gradient(2, device=device)
    function = tl.Slang(f"float f(float x) {{ return x; }} // {np.random.default_rng().random()}")
    assert str(function.signature) == "float f(float x)"
    monkeypatch.setenv("TSNN_LAB_COMPILE_SECONDS", "0")
    with pytest.raises(tl.ShaderError, match="compiler was stopped"):
        function(1, device=device)


def test_recursion_is_named():
    with pytest.raises(tl.ShaderError, match="calling itself"):
        tl.Slang("float f(float x) { return x < 1 ? 1 : x * f(x - 1); }")(4, device="cpu")


def test_a_cell_defines_functions_and_an_edit_takes_effect_at_once(tmp_path):
    pytest.importorskip("IPython")
    code = r"""
    from IPython.core.interactiveshell import InteractiveShell
    run = InteractiveShell.instance(colors="nocolor").run_cell
    run("import tsnn_lab as tl")
    cell = "%%%%slang\nfloat helper(float x) { return x; }\nfloat f(float x) { return %s; }"
    for body in ("2 * helper(x)", "3 * helper(x)", "4 * helpr(x)"):
        run(cell % body)
        run("print(f(1), helper.name)")
    """
    lines = run_python(code, IPYTHONDIR=tmp_path).splitlines()
    assert lines[:2] == ["2.0 helper", "3.0 helper"] and lines[-1] == "3.0 helper"
    error = "\n".join(lines[2:-1])
    assert "your Slang:3" in error and "helpr" in error and "Traceback" not in error
