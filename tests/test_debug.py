"""Debug mode."""

import threading

import numpy as np
import pytest
from support import banana

import tsnn_lab as tl

FAULTY = tl.Slang("""static const float table[3] = { 1, 2, 3 };
float helper(float a) { return log(a + 5); }
float f(float2 x, int k)
{
    let r = helper(x.x)
          + 1;
    let root = sqrt(x.x);
    while (k == 7 && x.y > 0) x.y = 1 + sin(x.y) / 2;
    return r + root + table[k % 4] + x[k / 8] + 1 / x.y + 1 / (k + 4);
}""")


def test_sound_work_gives_its_result_and_its_output(capsys):
    def work(x, scale):
        print("in the child")
        return scale * FAULTY(x, 1, device="cuda")

    assert tl.debug(work, [4, 1], scale=2) == pytest.approx(2 * (np.log(9) + 10))
    assert capsys.readouterr().out == "in the child\n"


@pytest.mark.parametrize(
    ("x", "k", "report"),
    [
        ([[1, 1], [-1.5, 2], [-2, 1]], 0, r"NaN arises at your Slang:7\n.*sqrt.*\n.* -1.5, 2, 0\."),
        ([-6, 1], 0, "NaN arises at your Slang:2"),
        ([1, np.nan], 0, "argument is already NaN"),
        ([1, 1], -1, r"index -1 is outside a length of 3 at your Slang:9\n.*\n.* 1, 1, -1\."),
        ([1, 1], 16, "index 2 is outside a length of 2"),
    ],
)
def test_the_first_fault_is_located(x, k, report):
    with pytest.raises(tl.ShaderError, match=report):
        tl.debug(FAULTY, x, k)


def test_an_infinity_is_a_warning():
    with pytest.warns(tl.DataWarning, match="infinity arises at your Slang:9"):
        assert tl.debug(FAULTY, [1, 0], 0) == np.inf


def test_a_crash_and_an_endless_loop_leave_this_process_alive():
    with pytest.raises(tl.ShaderError, match=r"ended by the signal|crashed|status 3"):
        tl.debug(lambda: __import__("os").abort())
    with pytest.raises(tl.ShaderError, match="had not ended after 1 s"):
        tl.debug(FAULTY, [1, 1], 7, timeout=1)


def test_other_errors_come_back_as_they_are():
    with pytest.raises(ZeroDivisionError):
        tl.debug(lambda: 1 / 0)
    with pytest.raises(tl.InputError, match="cannot be copied to"):
        tl.debug(print, threading.Lock())
    with pytest.raises(tl.InputError, match="result cannot be copied back"):
        tl.debug(threading.Lock)


@pytest.mark.slow
def test_a_nan_in_a_derivative_is_found_during_a_fit():
    loss = tl.Slang("""[Differentiable] float f(float p, float t)
    {
        let cosine = clamp(p * t + 2, -1, 1);
        return (p - t) * (p - t) + 0.0 * t * acos(cosine);
    }""")
    x = banana(200)
    field = tl.NeuralField(loss=loss, steps=5)
    with pytest.raises(tl.ShaderError, match="NaN arises in the derivative of your Slang:4"):
        tl.debug(field.fit, x, x[:, 0], progress=False)


@pytest.mark.slow
def test_the_librarys_own_kernels_pass_the_checks():
    from own_slang import BEND
    from test_slang_parts import own_field

    field, x, y = own_field()
    fitted = tl.debug(field.set_params(steps=5).fit, x, y, progress=False)
    assert np.allclose(fitted.predict(x), field.fit(x, y, progress=False).predict(x), atol=1e-3)
    flow = tl.SplineFlow(coupling=BEND, steps=5)
    samples = tl.debug(lambda x: flow.fit(x, progress=False).sample(50, seed=0), banana(200, 3))
    assert np.isfinite(samples).all()
