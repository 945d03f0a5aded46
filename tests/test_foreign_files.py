"""tiny-cuda-nn's configurations and MiniDXNN's networks."""

import json
import struct

import numpy as np
import pytest
from reference.network import run_layers
from scipy.special import expit

import tsnn_lab as tl
from tsnn_lab import nn

CONFIG = """{
    // As people write it: with comments, and a comma too many.
    "loss": {"otype": "RelativeL2Luminance"},
    "optimizer": {"otype": "EMA", "decay": 0.95, "nested": {
        "otype": "ExponentialDecay", "decay_start": 20, "decay_interval": 10, "decay_base": 0.33,
        "nested": {"otype": "Adam", "learning_rate": 1e-2, "beta2": 0.99, "epsilon": 1e-15}}},
    "encoding": {"otype": "Composite", "nested": [
        {"n_dims_to_encode": 2, "otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 10},
        /* the rest */ {"otype": "OneBlob", "n_bins": 4},]},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1}
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tcnn_file_gives_its_parts(tmp_path, encoding):
    (tmp_path / "config.json").write_text(CONFIG, encoding=encoding, newline="\r\n")
    config = tl.NeuralField.from_tcnn(tmp_path / "config.json", 3, 3).config
    grid = nn.HashGrid(4, scale=2, log2_size=10)
    assert config["encoding"] == nn.Composite([(2, grid), (None, nn.OneBlob(4))])
    assert config["network"] == nn.MLP((16,), bias="first")
    assert config["loss"] == nn.RelativeL2Luminance()
    schedule = nn.ExponentialDecay(0.33, 20, 10, 10_000_000)
    options = {"betas": (0.9, 0.99), "eps": 1e-15, "weight_decay": 1e-8, "ema": 0.95}
    assert config["optimizer"] == nn.Adam(1e-2, schedule=schedule, **options)


def test_an_empty_configuration_has_tcnns_defaults():
    config = tl.NeuralField.from_tcnn({}, 2, 1).config
    assert (config["encoding"], config["loss"], config["lr"]) == (
        nn.OneBlob(16),
        nn.RelativeL2(),
        1e-3,
    )
    assert config["network"] == nn.MLP((128,) * 5, bias=False)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"otype": "DenseGrid", "n_levels": 3}, nn.DenseGrid(3, scale=4)),
        ({"otype": "Grid", "type": "Dense", "n_levels": 1}, nn.DenseGrid(1, scale=1)),
        ({"otype": "Grid", "n_features": 6, "fixed_point_pos": False}, nn.HashGrid(3, scale=2)),
    ],
)
def test_a_grid_has_tcnns_defaults(given, expected):
    assert tl.NeuralField.from_tcnn({"encoding": given}, 2, 1).config["encoding"] == expected


def test_instant_ngps_scale_is_derived_and_its_parents_are_merged(tmp_path):
    grid = {"n_levels": 8, "n_features_per_level": 2, "log2_hashmap_size": 8, "base_resolution": 16}
    decay = {"otype": "ExponentialDecay", "decay_base": 0.33, "nested": {"learning_rate": 0.5}}
    base = {"encoding": {"otype": "HashGrid", **grid}, "optimizer": decay}
    files = {
        "base": base,
        "fewer": {"parent": "base.json", "encoding": {"n_levels": 2}},
        "blob": {"parent": "fewer.json", "encoding": {"otype": "OneBlob"}, "optimizer": None},
        "loop": {"parent": "loop.json"},
    }
    (folder := tmp_path / "sdf").mkdir()
    for name, config in files.items():
        (folder / f"{name}.json").write_text(json.dumps(config))

    def read(source, **options):
        return tl.NeuralField.from_tcnn(source, 3, 1, **options).config

    assert read(folder / "base.json")["encoding"].scale == pytest.approx(2)
    fewer, blob = read(folder / "fewer.json"), read(folder / "blob.json")
    assert (fewer["encoding"].scale, fewer["lr"]) == (2048 / 16, 0.5)
    assert (blob["encoding"], blob["lr"]) == (nn.OneBlob(16), 1e-3)
    assert 16 * read(base, finest_resolution=300)["encoding"].scale ** 7 == pytest.approx(300)
    for source, message in ((base, "Pass finest_resolution="), (folder / "loop.json", "ancestor")):
        with pytest.raises(tl.InputError, match=message):
            read(source)


def test_a_field_from_tcnn_trains_online():
    field, x = tl.NeuralField.from_tcnn(CONFIG, 3, 3), np.random.default_rng(0).random((500, 3))
    losses = [field.train_step(x, x**2) for _ in range(40)]
    assert losses[-1] < 0.05 * losses[0] and field.predict(x).shape == (500, 3)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"optimizer": {"otype": "Shampoo"}}, "Shampoo"),
        ({"encoding": {"otype": "TiledGrid"}}, "TiledGrid"),
        ({"encoding": {"otype": "Grid", "stochastic_interpolation": True}}, "stochastic_interp"),
        ({"network": {"n_neuron": 64}}, "n_neuron"),
        ({"network": {"n_neurons": 512}}, "256"),
        ({"encoding": {"otype": "Grid", "fixed_point_pos": True}}, "fixed_point_pos"),
        ({"encoding": {"otype": "Grid", "n_features": 8, "n_levels": 2}}, "not both"),
        ({"optimizer": {"otype": "EMA", "nested": {"otype": "EMA"}}}, "nested.otype"),
        ({"rgb_network": {}, "loss": {"otype": "Huber"}}, "NeRF"),
        ({"parent": "base.json"}, "path of its file"),
        ('{"loss": {}, "loss": {}}', "Duplicate key"),
        ("{" + " " * 40_000 + "}", "too large"),
        ({"loss": "L2"}, "config.loss"),
        ('{"loss": {\n"otype" "L2"}}', "line 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_option_that_is_lacking_is_refused_by_name(config, named):
    with pytest.raises(tl.InputError, match=named):
        tl.NeuralField.from_tcnn(config, 2, 3)


def minidxnn_file(path, outputs):
    rng = np.random.default_rng(0)
    shapes = [(16, 2), (16, 16), (outputs, 16)]
    layers = [
        (rng.normal(size=s).astype("<f4"), rng.normal(size=s[0]).astype("<f4")) for s in shapes
    ]
    arrays = b"".join(array.tobytes() for layer in layers for array in layer)
    path.write_bytes(struct.pack("<3i", 2, 16, 4) + arrays)
    return layers


def minidxnn_image(layers, width, height):
    uv = np.stack(np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height)), axis=-1)
    return expit(run_layers(layers, "leaky_relu", uv))


@pytest.mark.parametrize("outputs", [2, 4])
def test_a_minidxnn_file_renders_and_is_written_back(tmp_path, outputs):
    layers = minidxnn_file(tmp_path / "in.bin", outputs)
    field = tl.NeuralField.from_minidxnn(tmp_path / "in.bin")
    assert np.allclose(field.predict_image((9, 5)), minidxnn_image(layers, 9, 5), atol=1e-4)
    if outputs > 2:
        with pytest.raises(tl.InputError, match="4 outputs, which a reader that expects 2"):
            field.to_minidxnn(tmp_path / "out.bin")
        assert not (tmp_path / "out.bin").exists()
    field.to_minidxnn(tmp_path / "out.bin", outputs=outputs)
    assert (tmp_path / "out.bin").read_bytes() == (tmp_path / "in.bin").read_bytes()


def test_a_grey_image_is_written_with_two_outputs_and_minidxnns_coordinates(tmp_path):
    network = nn.MLP((16, 16), "leaky_relu", output_activation="sigmoid")
    field = tl.NeuralField(nn.Identity(), network, steps=50, precision="float32")
    field.fit_image(tl.datasets.load("radial_gradient", size=(12, 8)), progress=False)
    field.to_minidxnn(tmp_path / "grey.bin")
    found = minidxnn_image(
        tl.NeuralField.from_minidxnn(tmp_path / "grey.bin").layer_weights(), 12, 8
    )
    assert found.shape == (8, 12, 2) and np.allclose(
        found[..., 0], field.predict_image(), atol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-4], "truncated"),
        (lambda data: data[:5], "too few"),
        (lambda data: b"P6\n512 512\n255\n" + data, "not a MiniDXNN"),
        (lambda data: data[:-4] + b"\xff" * 4, "NaN"),
    ],
)
def test_a_bad_minidxnn_file_names_its_fault(tmp_path, change, cause):
    minidxnn_file(path := tmp_path / "net.bin", 2)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(tl.InputError, match=cause):
        tl.NeuralField.from_minidxnn(path)
