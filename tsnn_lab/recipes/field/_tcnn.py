"""tiny-cuda-nn's JSON configuration, as parts of `tsnn_lab.nn`. Defaults are tiny-cuda-nn's."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tsnn_lab import nn
from tsnn_lab.base import InputError, Record, as_path, check_float, check_int, read_text, suggestion
from tsnn_lab.nn import Encoding, Optimizer
from tsnn_lab.nn.internals import MAX_DEPTH, EncodingPlan

_ACTIVATIONS = {
    **{n: n for n in ("None", "ReLU", "LeakyReLU", "SiLU", "Exponential", "Sine", "Sigmoid")},
    "Tanh": "Tanh",
    "Softplus": "sharp_softplus",
    "Squareplus": "sharp_squareplus",
}
_LOSSES = ["L1", "L2", "RelativeL1", "RelativeL2", "RelativeL2Luminance", "MAPE", "SMAPE"]
_LOSSES += ["CrossEntropy", "Variance"]
_GRIDS = {"Grid": "Hash", "HashGrid": "Hash", "DenseGrid": "Dense"}
_SIZES = {
    "Frequency": ("n_frequencies", 12),
    "TriangleWave": ("n_frequencies", 12),
    "OneBlob": ("n_bins", 16),
    "SphericalHarmonics": ("degree", 4),
}
_GRID_KEYS = ("n_levels", "n_features_per_level", "log2_hashmap_size", "base_resolution")
_ADAMS_DEFAULTS = {
    **dict.fromkeys(("relative_decay", "absolute_decay", "clipping_magnitude", "adabound"), 0),
    **dict.fromkeys(("optimize_matrix_params", "optimize_non_matrix_params"), True),
    "non_matrix_learning_rate_factor": 1,
    "non_matrix_l2_reg": 0,
    "skip_zero_grad_non_matrix_params": True,
}
_OPTIMIZERS = ("Adam", "SGD", "EMA", "ExponentialDecay")
_MAX_BYTES = 1 << 15
_MAX_PARENTS = 16

T = TypeVar("T")
Bounds = list[tuple[float, float]]


class _Section:
    """One JSON object. Every key must be taken, or hold the value that means "off"."""

    def __init__(self, name: str, values: object) -> None:
        if not isinstance(values, Mapping):
            raise InputError(f"{name} must be a JSON object, got {values!r}.")
        self.name = name
        self._left = dict(values)

    def take(self, key: str, default: object = None) -> Any:
        return self._left.pop(key, default)

    def count(self, key: str, default: object, low: int, high: int) -> int:
        return check_int(f"{self.name}.{key}", self.take(key, default), low, high)

    def section(self, key: str) -> "_Section":
        return _Section(f"{self.name}.{key}", self.take(key, {}))

    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        value = self.take(key, default)
        for choice in choices:
            if isinstance(value, str) and value.lower() == choice.lower():
                return choice
        raise InputError(
            f"{self.name}.{key} is {value!r}, which tsnn-lab does not have."
            f"{suggestion(value, choices)} It has: {', '.join(choices)}."
        )

    def build(self, make: Callable[..., T], *arguments: object, **options: object) -> T:
        try:
            return make(*arguments, **options)
        except InputError as error:
            raise InputError(f"In {self.name}: {error}") from error

    def finish(self, **off: object) -> None:
        for key, value in self._left.items():
            if key not in off or value != off[key]:
                raise InputError(
                    f"{self.name}.{key} = {value!r} is an option that tsnn-lab does not have."
                )


def _read(source: Any, depth: int = 0) -> tuple[Record, Path | None]:
    """A configuration, merged into its "parent" as instant-ngp does it; and its file."""
    import json5

    is_text = isinstance(source, str) and "{" in source and not os.path.exists(source)
    file = None if is_text or isinstance(source, Mapping) else as_path(source)
    name, config = file or "The configuration", source
    if not isinstance(source, Mapping):
        size = len(source) if file is None else os.path.isfile(file) and file.stat().st_size
        if size > _MAX_BYTES:
            raise InputError(f"{name} is over {_MAX_BYTES:,} bytes, too large for a configuration.")
        text = source if file is None else read_text(file)
        try:
            config = json5.loads(text, allow_duplicate_keys=False)
        except (ValueError, RecursionError) as error:
            cause = re.sub(r"^<string>:(\d+)", r"line \1:", str(error))
            raise InputError(f"{name} is not valid JSON: {cause}") from error
    if not isinstance(config, Mapping):
        raise InputError(f"{name} must hold a JSON object, but holds a {type(config).__name__}.")
    if "parent" not in config:
        return dict(config), file
    if file is None or depth == _MAX_PARENTS:
        fault = "is its own ancestor" if file else "names a parent, so give the path of its file"
        raise InputError(f"{name} {fault}.")
    return _patched(_read(file.parent / str(config["parent"]), depth + 1)[0], config), file


def _patched(parent: object, child: Mapping[str, object]) -> Record:
    """JSON's merge patch (RFC 7386)."""
    parent = parent if isinstance(parent, Mapping) else {}
    merged = {**parent, **child}
    merged |= {k: _patched(parent.get(k), v) for k, v in child.items() if isinstance(v, Mapping)}
    return {key: value for key, value in merged.items() if value is not None}


def _is_instant_ngps(config: Record) -> bool:
    """Its files have no mark, but each has a parent, or four grid sizes and a decay of 0.33."""
    optimizer, decays = config.get("optimizer"), []
    while isinstance(optimizer, Mapping):
        decays.append(optimizer.get("decay_base"))
        optimizer = optimizer.get("nested")
    has_sizes = all(key in config["encoding"] for key in _GRID_KEYS)
    return "parent" in config or (has_sizes and 0.33 in decays)


def _with_derived_scale(
    config: Record, file: Path | None, inputs: int, finest: float | None
) -> object:
    """The encoding. instant-ngp gives a grid without a scale the one that reaches `finest`."""
    encoding = config.get("encoding", {})
    is_grid = isinstance(encoding, Mapping) and "grid" in str(encoding.get("otype")).lower()
    if not is_grid or encoding.get("per_level_scale") or not (finest or _is_instant_ngps(config)):
        return encoding
    if finest is None and (file is None or file.absolute().parent.name != "sdf"):
        raise InputError(
            "config.encoding has no per_level_scale, and this looks like a configuration of "
            "instant-ngp, which derives one from its data. Pass finest_resolution=: half the "
            "longer side of an image, the longest side of a volume, or 2048 for a distance field. "
            'For tiny-cuda-nn\'s default, add "per_level_scale": 2.'
        )
    grid = _Section("config.encoding", encoding)
    levels, _ = _levels_and_features(grid)
    coarsest = 1 << grid.count("log2_hashmap_size", 15, 2, 24) // inputs
    base = grid.count("base_resolution", 0, 0, 1 << 24) or coarsest
    scale = _scale(base, 2048 if finest is None else finest, levels)
    return {**encoding, "base_resolution": base, "per_level_scale": scale}


def _scale(base: int, finest: float, levels: int) -> float:
    return float((finest / base) ** (1 / (levels - 1))) if levels > 1 else 1.0


def settings_from_config(source: object, inputs: int, finest: float | None = None) -> Record:
    """The settings of the `NeuralField` that a configuration describes."""
    finest = None if finest is None else check_float("finest_resolution", finest)
    config, file = _read(source)
    if "rgb_network" in config:
        raise InputError(
            "config.rgb_network makes this a NeRF of two networks, and from_tcnn builds one."
        )
    root = _Section(
        "config", config | {"encoding": _with_derived_scale(config, file, inputs, finest)}
    )
    root.take("parent")
    encoding, bounds = _encoding(root.section("encoding"), inputs)
    plan = EncodingPlan.of(encoding, inputs)
    # tiny-cuda-nn has no biases, but pads any encoding but a grid to a multiple of 16 with ones.
    padded = plan.features % 16 != 0 and not plan.types[-1].startswith("Grid")
    loss = root.section("loss")
    settings = {
        "encoding": encoding,
        "network": _network(root.section("network"), padded),
        "loss": getattr(nn, loss.choice("otype", "RelativeL2", _LOSSES))(),
        "optimizer": _optimizer(root.section("optimizer")),
        "bounds": bounds,
        "scale_targets": False,
    }
    loss.finish()
    root.finish()
    return settings


def _encoding(section: _Section, columns: int) -> tuple[Encoding, Bounds]:
    """The encoding, and the range of each column that it takes to [0, 1]."""
    kinds = [*_GRIDS, *_SIZES, "Identity", "Composite", "NRC", "OneBlobFrequency"]
    kind = section.choice("otype", "OneBlob", kinds)
    bounds = [(0.0, 1.0)] * columns
    if kind in _GRIDS:
        encoding = _grid(section, _GRIDS[kind])
    elif kind in _SIZES:
        encoding = section.build(getattr(nn, kind), section.take(*_SIZES[kind]))
    elif kind == "Composite":
        encoding, bounds = _composite(section, columns)
    elif kind == "Identity":
        scale, offset = section.take("scale", 1), section.take("offset", 0)
        size = abs(offset) if isinstance(offset, int | float) else offset
        section.build(check_float, "scale", scale)
        section.build(check_float, "The size of offset", size, zero_allowed=True)
        encoding, bounds = nn.Identity(), [(-offset / scale, (1 - offset) / scale)] * columns
    else:
        waves = section.build(nn.TriangleWave, section.take("n_frequencies", 12))
        blobs = section.build(nn.OneBlob, section.take("n_bins", 4))
        encoding = nn.Composite([(3, waves), (5, blobs), (None, nn.Identity())])
    # A file that changes its parent's kind of encoding inherits keys that no longer apply.
    for key in (*_GRID_KEYS, "per_level_scale", "n_frequencies", "n_bins", "degree"):
        section.take(key)
    off = {"hash": "CoherentPrime", "reduction": "Concatenation"}
    section.finish(stochastic_interpolation=False, fixed_point_pos=False, **off)
    return encoding, bounds


def _levels_and_features(section: _Section) -> tuple[int, int]:
    features = section.count("n_features_per_level", 2, 1, 32)
    if total := section.count("n_features", section.take("n_grid_features", 0), 0, 1024):
        if section.take("n_levels") is not None:
            raise InputError(f"{section.name} may have n_features or n_levels, but not both.")
        return total // features, features
    return section.count("n_levels", 16, 1, 32), features


def _grid(section: _Section, storage: str) -> Encoding:
    hashed = section.choice("type", storage, ("Hash", "Dense")) == "Hash"
    levels, features = _levels_and_features(section)
    base = section.count("base_resolution", 16, 2, 1 << 24)
    return section.build(
        nn.HashGrid if hashed else nn.DenseGrid,
        levels,
        features,
        base,
        section.take("per_level_scale", 2.0 if hashed else _scale(base, 256, levels)),
        section.choice("interpolation", "Linear", ("Nearest", "Linear", "Smoothstep")).lower(),
        **({"log2_size": section.take("log2_hashmap_size", 19)} if hashed else {}),
    )


def _composite(section: _Section, columns: int) -> tuple[Encoding, Bounds]:
    nested = section.take("nested")
    if not isinstance(nested, list):
        raise InputError(f"{section.name}.nested must be a list of encodings, got {nested!r}.")
    sections = [_Section(f"{section.name}.nested[{i}]", part) for i, part in enumerate(nested)]
    counts = [part.take("n_dims_to_encode") for part in sections]
    counts = [
        n if n is None else section.build(check_int, "n_dims_to_encode", n, 0, columns)
        for n in counts
    ]
    rest = max(columns - sum(count or 0 for count in counts), 0)
    parts, bounds = [], []
    for count, part in zip(counts, sections, strict=True):
        encoding, ranges = _encoding(part, rest if count is None else count)
        parts += [(count, encoding)] * (count != 0)
        bounds += ranges
    return section.build(nn.Composite, parts), bounds


def _network(section: _Section, first_bias: bool) -> nn.MLP:
    section.choice("otype", "MLP", ("FullyFusedMLP", "CutlassMLP", "MLP", "MegakernelMLP"))
    depth = section.count("n_hidden_layers", 5, 0, MAX_DEPTH)
    network = section.build(
        nn.MLP,
        (section.take("n_neurons", 128),) * depth,
        _ACTIVATIONS[section.choice("activation", "ReLU", _ACTIVATIONS)],
        "first" if first_bias else False,
        _ACTIVATIONS[section.choice("output_activation", "None", _ACTIVATIONS)],
    )
    section.finish(feedback_alignment=False)
    return network


def _optimizer(section: _Section, kinds: Collection[str] = _OPTIMIZERS) -> Optimizer:
    kind = section.choice("otype", "Adam", kinds)
    inner = [other for other in kinds if other != kind]  # a wrapper can be used once
    optimizer: Optimizer
    if kind == "EMA":
        section.take("full_precision")  # our average is always in float32
        optimizer = section.build(
            replace, _optimizer(section.section("nested"), inner), ema=section.take("decay", 0.99)
        )
    elif kind == "ExponentialDecay":
        defaults = {"base": 0.1, "start": 10_000, "interval": 10_000, "end": 10_000_000}
        options = {name: section.take(f"decay_{name}", value) for name, value in defaults.items()}
        schedule = section.build(nn.ExponentialDecay, **options)
        optimizer = replace(_optimizer(section.section("nested"), inner), schedule=schedule)
    else:
        options = {
            "weight_decay": section.take("l2_reg", 1e-8),
            "schedule": nn.Constant(),
            "ema": 0,
        }
        if kind == "Adam":
            options["betas"] = (section.take("beta1", 0.9), section.take("beta2", 0.999))
            options["eps"] = section.take("epsilon", 1e-8)
            options["clip"] = section.take("gradient_clipping_magnitude") or None
        optimizer = section.build(getattr(nn, kind), section.take("learning_rate", 1e-3), **options)
    section.finish(**_ADAMS_DEFAULTS)
    return optimizer
