"""The network primitive against float64 and finite differences."""

import itertools

import numpy as np
import pytest
from reference.network import ACTIVATIONS, indices_in_every_layer, partials, run_layers
from support import TESTS, marked, relative_error, skip_repeat, tolerance

from tsnn_lab.nn._layout import Dense, Layout, Weights, layers_type
from tsnn_lab.runtime._device import Accumulator, KernelSpec
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.runtime._streams import Stream, run_over_rows

CASES = {
    "smooth": ((5, 64, 32, 7), (7, 48, 3), "SiLU", True),
    "ragged": ((3, 50, 17, 9), (9, 130, 70, 2), "Wavy", True),
    "no bias": ((32, 64, 16), (16, 16, 1), "ReLU", False),
}


def composed_kernel(first, second, activation, bias, half):
    macros = {
        "INPUTS": first[0],
        "MIDDLE": first[-1],
        "OUTPUTS": second[-1],
        "ACTIVATION": activation,
        "FIRST_LAYERS": layers_type(first, activation, [bias] * len(first)),
        "SECOND_LAYERS": layers_type(second, activation, [bias] * len(second)),
    }
    return KernelSpec.of(str(TESTS / "shaders/composed.slang"), "differentiate", macros, half)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("case", marked(CASES, software_gpu=["smooth", "no bias"]))
def test_two_composed_networks_have_the_right_gradient(device, case, half):
    skip_repeat(device, half)
    first, second, activation, bias = CASES[case]
    dense = [Dense(a, b, bias) for widths in (first, second) for a, b in itertools.pairwise(widths)]
    layout, split, rows = Layout(dense), len(first) - 1, 257
    rng = np.random.default_rng(0)
    flat = np.concatenate([rng.normal(0, d.inputs**-0.5, d.count) for d in dense]).astype("f4")
    x, dy = (rng.normal(size=(rows, n)).astype("f4").astype("f8") for n in (first[0], second[-1]))

    def reference(weights, x):
        layers, name = layout.split(weights), activation.lower()
        middle = ACTIVATIONS[name](run_layers(layers[:split], name, x))
        return run_layers(layers[split:], name, middle)

    target = get_device(device)
    gradients = Accumulator(target, layout.size, rows)
    network = {"weights": Weights(target, layout, flat).arguments, "gradients": gradients.arguments}
    offsets = {"first": 0, "second": Layout(dense[:split]).size}
    [kernel] = target.kernels(composed_kernel(first, second, activation, bias, half))
    launch = kernel.bind({name: {**network, "offset": at} for name, at in offsets.items()})
    y, dx = np.full_like(dy, np.nan), np.full_like(x, np.nan)
    inputs, outputs = (
        {name: Stream(array, array.shape[1], np.asarray) for name, array in group.items()}
        for group in ({"x": x, "dy": dy}, {"y": y, "dx": dx})
    )
    run_over_rows(target, launch, rows, inputs, outputs)
    padded = gradients.take()

    exact, limit = flat.astype("f8"), tolerance(device, half)
    assert relative_error(y, reference(exact, x)) < limit
    # Rounding to half moves a few ReLUs across their kink, where the gradient jumps.
    limit *= 3 if half and activation == "ReLU" else 1
    at = indices_in_every_layer(layout, rng)
    expected = partials(lambda w: np.sum(reference(w, x) * dy), exact, at)
    assert relative_error(layout.unpad(padded)[at], expected) < limit
    at = rng.choice(x.size, 100)
    expected = partials(lambda x: np.sum(reference(exact, x) * dy), x, at)
    assert relative_error(dx.ravel()[at], expected) < limit
    assert np.array_equal(layout.pad(layout.unpad(padded)), padded)
