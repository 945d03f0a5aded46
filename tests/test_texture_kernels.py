"""The texture's kernels against float64, finite differences and SciPy's interpolation."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import texture as reference
from reference.network import indices_in_every_layer, partials
from reference.random import random_words
from scipy.ndimage import map_coordinates
from support import changed_weights, program_of, relative_error, skip_repeat, tolerance

import tsnn_lab as tl
from tsnn_lab.recipes.texture import _corrections, _objective
from tsnn_lab.recipes.texture._corrections import Plane
from tsnn_lab.recipes.texture._objective import TextureProgram
from tsnn_lab.recipes.texture._shape import GAIN, TextureShape
from tsnn_lab.recipes.texture._structure import TextureStructure
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.train._state import Pace, TrainingState
from tsnn_lab.train._stepper import Stepper

SHAPE = TextureShape(37, 22, 5, True, False, (24,), (2, 3, 5), (5, 10, 37), reserve=660)


def shaken_texture(device, wrap=False, first_map="color", **settings):
    """Random weights, on an odd size with mips, uneven bits, corrections and one HDR map."""
    rng = np.random.default_rng(0)
    maps = {first_map: rng.random((22, 37, 3)), "light": rng.lognormal(0, 2, (22, 37, 2))}
    texture = tl.NeuralTexture(steps=0, bits_per_texel=50, device=device, **settings).fit(maps)
    fitted, shape = texture.fitted, replace(SHAPE, wrap=wrap)
    first = fitted.model
    fitted.model = TextureStructure(shape, first.maps, first.channels)
    fitted.model.original = first.original
    weights = shape.initial_weights(rng)
    weights[shape.layout.networks.count :] *= 18
    fitted.model.weights = fitted.model.settled(weights)
    return texture, fitted


@pytest.mark.parametrize("precision", ["float32", "half"])
@pytest.mark.parametrize("wrap", [False, True])
def test_every_mip_matches_float64(device, wrap, precision):
    skip_repeat(device, precision == "half")
    texture, fitted = shaken_texture(device, wrap, precision=precision)
    assert texture.mip_sizes == [(37, 22), (18, 11), (9, 5), (4, 2), (2, 1), (1, 1)]
    for mip in range(6):
        expected = reference.decode(fitted.model, fitted.model.weights.astype(float), mip)
        assert relative_error(texture.decode(mip), expected) < tolerance(
            device, precision == "half"
        )
    assert np.array_equal(texture.decode(1, "light"), texture.decode(1)[..., 3:])


@pytest.mark.parametrize("levels", [1, 255, 65535, 2**22])
def test_every_kind_of_correction_matches_float64_and_restores_the_source(device, levels):
    texture, fitted = shaken_texture(device)
    first = fitted.model
    rng = np.random.default_rng(2)
    whole = texture.decode(map="color") + rng.normal(0, 3 / levels, (22, 37, 3))
    color = np.float32(np.rint(whole.clip(0.01, 0.99) * levels) / levels)
    ends = {"lowest": first.channels.lowest * 0, "highest": np.maximum(first.channels.highest, 1)}
    shape, channels = replace(SHAPE, reserve=20_000), first.channels._replace(**ends)
    fitted.model = model = TextureStructure(shape, first.maps, channels).with_weights(first.weights)
    model.original = first.original._replace(maps={**first.original.maps, "color": color})
    assert np.abs(texture.decode(map="color") - color).max() < 5e-7
    assert relative_error(texture.decode(), reference.decode(model, model.weights, 0)) < 1e-5


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(6, 4000), st.integers(0, 9))
def test_corrections_stay_within_their_reserve_and_never_harm(width, height, reserve, seed):
    shape = TextureShape(width, height, 2, seed % 2 > 0, False, (), (0, 0, 1), (0, 0, 1))
    rng, sizes = np.random.default_rng(seed), shape.mip_sizes
    targets = [rng.random((h, w, 2), "f4") for w, h in sizes]
    guesses = [x + np.float32(rng.laplace(0, 0.02, x.shape)) for x in targets]

    def planes(mip, _):
        return [Plane(targets[mip][..., i], guesses[mip][..., i], 1.0) for i in (0, 1)]

    with patch.object(_corrections, "_BAND_TEXELS", 1):
        stored, _ = _corrections.encode(planes, sizes, [2], reserve + 2 * len(sizes))
    assert len(stored) <= reserve + 2 * len(sizes)
    for mip, (target, guess) in enumerate(zip(targets, guesses, strict=True)):
        found = reference.corrected(shape, stored, mip, guess.astype(float))
        assert np.square(found - target).sum() <= np.square(guess - target).sum() * (1 + 1e-5)
    with pytest.raises(ValueError):
        _corrections.device_words(stored[:-1], sizes, np.arange(2))


def test_decoding_in_chunks_and_into_a_device_array(device, monkeypatch):
    texture, _ = shaken_texture(device)
    expected = texture.decode()
    monkeypatch.setattr(get_device(device), "launch_samples", 70)
    assert np.array_equal(texture.decode(), expected)
    out = tl.to_device(np.zeros_like(expected), device)
    assert np.array_equal(texture.decode(out=out).numpy(), expected)


@pytest.mark.parametrize("wrap", [False, True])
def test_sample_filters_what_decode_gives(device, wrap):
    texture, _ = shaken_texture(device, wrap, precision="float32")
    rng = np.random.default_rng(1)
    uv, lod = rng.uniform(-1.5, 2.5, (300, 2)), rng.uniform(-1, 7, 300)

    def filtered(mip, order=1):
        image = texture.decode(mip)
        at = (uv * image.shape[1::-1] - 0.5).T[::-1]
        mode = "grid-wrap" if wrap else "nearest"
        return np.column_stack(
            [map_coordinates(p, at, order=order, mode=mode) for p in np.moveaxis(image, 2, 0)]
        )

    shares = [np.maximum(1 - np.abs(np.clip(lod, 0, 5) - mip), 0)[:, None] for mip in range(6)]
    expected = sum(share * filtered(mip) for mip, share in enumerate(shares))
    assert relative_error(texture.sample(uv, lod), expected) < 1e-4
    assert relative_error(texture.sample(uv, 1.25), 0.75 * filtered(1) + 0.25 * filtered(2)) < 1e-4
    assert relative_error(texture.sample(uv, map="color"), filtered(0)[:, :3]) < 1e-4
    assert relative_error(texture.sample(uv, 0.8, filter="nearest"), filtered(1, order=0)) < 1e-4


@pytest.mark.parametrize("precision", ["float32", "half"])
@pytest.mark.parametrize(
    "is_rich",
    [False, pytest.param(True, marks=pytest.mark.slow)],
    ids=["plain", "soft, with normals"],
)
def test_the_gradient_matches_finite_differences(device, precision, is_rich, monkeypatch):
    skip_repeat(device, precision == "half")
    settings = {"precision": precision, "batch_size": 300, "channel_weights": {"light": 3}}
    texture, fitted = shaken_texture(device, False, "normal" if is_rich else "color", **settings)
    monkeypatch.setattr(_objective, "_LONG_SCHEDULE", 0 if is_rich else 99)
    structure, shape = fitted.model, fitted.model.shape
    with changed_weights(structure) as weights:
        weights[shape.layout.networks.count :] *= 0.9  # away from the clamp
    monkeypatch.setattr(TextureProgram, "prepare_step", lambda *_: None)  # no noise, no rounding
    objective = program_of(texture)
    optimizer = tl.nn.SGD(8.0, schedule=tl.nn.Constant())
    stepper = Stepper(objective, optimizer, {"values": fitted.model.weights})
    stepper.run(TrainingState(), 1, Pace(0, 1))
    [[found]] = stepper.losses
    exact = fitted.model.weights.astype(float)
    gradient = (exact - shape.layout.unpad(stepper.master_values(1).read())) / 8

    within, words = np.arange(300) % 32, random_words(objective.key, np.arange(300) // 32, 0)
    mips = np.searchsorted(objective._mip_table()[:, 3], words[0])
    assert len(set(mips)) > 1
    channels = structure.channels
    peaks = np.repeat([channels.peak(part) for part in structure.parts.values()], [3, 2])
    importance = np.array([1, 1, 1, 3, 3]) * (channels.spread / peaks) ** 2
    targets = [
        (
            np.dstack(
                [channels.coded(*pair) for pair in zip(maps, structure.parts.values(), strict=True)]
            )
            - channels.mean
        )
        / channels.spread
        for maps in structure.chains(fitted.data)
    ]

    def softened(weights):
        weights = weights.copy()
        for grid in shape.grids:
            for feature, bits in enumerate(grid.feature_bits):
                values, top = shape.feature_view(weights, grid, feature), 2**bits - 1
                x = (values * GAIN + 1) * top / 2
                for _ in range(2):
                    gap = x - np.rint(x)
                    x += 0.7 * gap * (2 * abs(gap) - 1)
                values[:] = (2 * x / top - 1) / GAIN
        return weights

    def loss(weights):
        total, weights = 0, softened(weights) if is_rich else weights
        for mip in set(mips):
            (width, height), at = shape.mip_sizes[mip], mips == mip
            x = ((words[1] >> 1) + within % 8)[at] % ((width + 1) // 2)
            y = ((words[2] >> 1) + within // 8)[at] % ((height + 1) // 2)
            padded = np.pad(targets[mip], [(0, 1), (0, 1), (0, 0)], constant_values=np.nan)
            wanted = np.array([padded[2 * j :, 2 * i :][:2, :2] for i, j in zip(x, y, strict=True)])
            errors = reference.block_outputs(shape, weights, mip, x, y) - wanted
            total += np.nansum(errors**2 * importance)
            if is_rich:  # an error along the normal counts 0.3 times as much as one across it
                normals = (wanted * channels.spread + channels.mean - 0.5)[..., :3]
                own = (errors * channels.spread)[..., :3]
                along = np.nansum((own * normals).sum(-1) ** 2 / (normals**2).sum(-1))
                across = np.nansum(own**2) - along
                total += 3 / 2.3 * (across + 0.3 * along) - (across + along)
        return total / (4 * importance.sum() * 300)

    limit, rng = 3 * tolerance(device, precision == "half"), np.random.default_rng(1)
    assert found == pytest.approx(loss(exact), rel=limit)
    cells = rng.integers(shape.layout.networks.count, shape.layout.count, 200)
    for at in (indices_in_every_layer(shape.layout, rng), cells):
        assert relative_error(gradient[at], partials(loss, exact, at)) < limit


@given(st.integers(1, 40), st.integers(1, 40), st.booleans(), st.integers(3, 24), st.integers(0, 9))
def test_packing_keeps_each_feature_within_half_a_step(width, height, mips, bits, seed):
    shape = TextureShape(
        width, height, 1, mips, seed % 2 > 0, (), (3, 3, 4), (bits, bits, bits + 1)
    )
    weights = (
        np.random.default_rng(seed).uniform(-1 / GAIN, 1 / GAIN, shape.layout.count).astype("f4")
    )
    arrays = shape.pack(weights)
    back = shape.unpack(arrays)
    assert sum(array.nbytes for array in arrays.values()) == shape.stored_bytes
    assert np.array_equal(shape.pack(back)["features"], arrays["features"])
    for grid in shape.grids:
        for feature, count in enumerate(grid.feature_bits):
            error = GAIN * np.abs(shape.feature_view(back - weights, grid, feature)).max()
            assert error <= 1 / (2**count - 1) + 1e-6
