"""CPU kernels find the functions of the system's C library, and link for every system."""

import numpy as np
import pytest
from support import ROOT
from test_field_kernels import shaken_field
from test_flow_kernels import shaken_flow

import tsnn_lab as tl
from tsnn_lab.runtime._compiler import build, file_job, kernel_job
from tsnn_lab.runtime.backends.cpu._device import CPU
from tsnn_lab.runtime.backends.cpu._toolchain import toolchain_for
from tsnn_lab.slang._call import call_kernel
from tsnn_lab.train.flow_program import training_kernel

SAME = "sin cos tan sinh cosh tanh exp exp2 log log2 log10 sqrt floor ceil trunc"
EXPRESSIONS = {f"{name}(x)": getattr(np, name) for name in SAME.split()} | {
    **{f"a{name}(x)": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh(x + 1)": lambda x: np.arccosh(x + 1),
    "pow(x, x)": lambda x: x**x,
    "atan2(x, 2)": lambda x: np.arctan2(x, 2),
    "fmod(9, x + 1)": lambda x: 9 % (x + 1),
    "round(9 * x)": lambda x: np.round(9 * x),
    "frexp(x, power)": lambda x: np.frexp(x)[0],
    "modf(9 * x, whole)": lambda x: 9 * x % 1,
    "ldexp(x, 3.0)": lambda x: 8 * x,
    "max(abs(x), 0.5)": lambda x: np.maximum(x, 0.5),
}


def every_function():
    results = [f"float({text})" for text in EXPRESSIONS]
    body = "int power; {0} whole, x = given; float values[] = {{ {1} }};"
    parts = [
        f"{{ {body.format(kind, ', '.join(results))} y[{i}] = values; }}"
        for i, kind in enumerate(("float", "double"))
    ]
    text = f"float y[2][{len(results)}]; {' '.join(parts)} return y;"
    return tl.Slang(f"typealias Y = float[{len(results)}]; Y[2] f(float given) {{ {text} }}")


def test_every_function_of_the_c_library_gives_its_value():
    x = np.array([0.11, 0.37, 0.83])
    expected = np.stack([function(x) for function in EXPRESSIONS.values()], axis=1)
    assert np.allclose(every_function()(x, device="cpu"), expected[:, None], rtol=1e-4)


def test_half_precision_works_in_the_users_code():
    narrow = tl.Slang("float narrow(float x) { return float(half(x) * half(2)); }")
    assert narrow([0.1], device="cpu") == np.float16(0.1) * 2


@pytest.mark.slow
def test_kernels_link_for_apple_silicon():
    """The linker checks each function against Apple's list of those that macOS has."""
    toolchain = toolchain_for("darwin", "aarch64", "apple-m1", [])
    function, flow = every_function(), shaken_flow("cpu", 2, hidden=(16,))[0].density
    specs = [
        call_kernel(function.source, function.signature, False),
        training_kernel(flow, False, 1),
        shaken_field("cpu", "hash 2-D")[0].kernel("train", False),
        tl.nn.Adam().kernel(False),
    ]
    jobs = [kernel_job(spec.for_backend(CPU, False)[0], toolchain) for spec in specs]
    jobs.append(file_job(ROOT / "tsnn_lab/runtime/backends/cpu/_workers.cpp", toolchain))
    binaries = [entry.binary.read_bytes() for entry, _ in build(jobs)]
    for binary in binaries:
        assert binary.startswith(bytes.fromhex("cffaedfe0c000001"))  # Mach-O for arm64
        assert bytes.fromhex("fade0cc0") in binary  # a signature, without which it would not load
    words = np.frombuffer(binaries[1], "<u4", len(binaries[1]) // 4)
    by_four = (words & 0xFFE0FC00 == 0x4E20CC00) | (words & 0xFFC0F400 == 0x4F801000)  # NEON's FMLA
    by_one = words & 0xFFE08000 == 0x1F000000  # FMADD
    assert by_four.sum() > 10 * max(by_one.sum(), 10)
