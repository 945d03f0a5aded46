"""tiny-cuda-nn's JSON configuration, as parts of `tsnn_lab.nn`. Defaults are tiny-cuda-nn's."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tsnn_lab import nn
from tsnn_lab.base._checks import check_float, check_int, suggestion
from tsnn_lab.base._errors import InputError
from tsnn_lab.nn._encodings import Encoding, EncodingPlan
from tsnn_lab.nn._mlp import MAX_DEPTH
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.recipes.field._json_text import read_object

_ACTIVATIONS = {
    **{
        name: name
        for name in ("None", "ReLU", "LeakyReLU", "SiLU", "Exponential", "Sine", "Sigmoid", "Tanh")
    },
    "Softplus": "sharp_softplus",
    "Squareplus": "sharp_squareplus",
}
_LOSSES = {
    loss.__name__: loss
    for loss in (
        nn.L1,
        nn.L2,
        nn.RelativeL1,
        nn.RelativeL2,
        nn.RelativeL2Luminance,
        nn.MAPE,
        nn.SMAPE,
        nn.CrossEntropy,
        nn.Variance,
    )
}
_GRIDS = {"Grid": "Hash", "HashGrid": "Hash", "DenseGrid": "Dense"}

Bounds = list[tuple[float, float]]


class _Section:
    """One JSON object. Every key must be taken, or hold the value that means "off"."""

    def __init__(self, name: str, values: Any) -> None:
        if not isinstance(values, Mapping):
            raise InputError(f"{name} must be a JSON object, got {values!r}.")
        self.name = name
        self._left = dict(values)

    def take(self, key: str, default: Any = None) -> Any:
        return self._left.pop(key, default)

    def section(self, key: str) -> "_Section":
        return _Section(f"{self.name}.{key}", self.take(key, {}))

    def choice(self, key: str, default: str, choices: Any) -> str:
        value = self.take(key, default)
        for choice in choices:
            if isinstance(value, str) and value.lower() == choice.lower():
                return str(choice)
        raise InputError(
            f"{self.name}.{key} is {value!r}, which tsnn-lab does not have."
            f"{suggestion(value, choices)} It has: {', '.join(choices)}."
        )

    def build(self, make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return make(*arguments, **options)
        except InputError as error:
            raise InputError(f"In {self.name}: {error}") from error

    def finish(self, **off: Any) -> None:
        for key, value in self._left.items():
            if key not in off or value != off[key]:
                raise InputError(
                    f"{self.name}.{key} = {value!r} is an option that tsnn-lab does not have."
                )


def settings_from_config(config: Any, inputs: int) -> dict[str, Any]:
    """The settings of the `NeuralField` that a configuration describes."""
    root = _Section("config", read_object(config, "The configuration"))
    encoding, bounds = _encoding(root.section("encoding"), inputs)
    plan = EncodingPlan.of(encoding, inputs)
    # tiny-cuda-nn has no biases, but pads any encoding but a grid to a multiple of 16 with ones.
    padded = plan.features % 16 != 0 and not plan.types[-1].startswith("Grid")
    loss = root.section("loss")
    settings = {
        "encoding": encoding,
        "network": _network(root.section("network"), padded),
        "loss": _LOSSES[loss.choice("otype", "RelativeL2", _LOSSES)](),
        "optimizer": _optimizer(root.section("optimizer")),
        "bounds": bounds,
        "scale_targets": False,
    }
    loss.finish()
    root.finish()
    return settings


def _encoding(section: _Section, columns: int) -> tuple[Encoding, Bounds]:
    """The encoding, and the range of each column that it takes to [0, 1]."""
    others = ("Frequency", "TriangleWave", "OneBlob", "SphericalHarmonics", "Identity", "Composite")
    kind = section.choice("otype", "OneBlob", [*_GRIDS, *others])
    bounds = [(0.0, 1.0)] * columns
    if kind in _GRIDS:
        encoding = _grid(section, _GRIDS[kind])
    elif kind == "Composite":
        encoding, bounds = _composite(section, columns)
    elif kind == "Identity":
        scale, offset = (
            section.build(check_float, "scale", section.take("scale", 1)),
            section.take("offset", 0),
        )
        section.build(
            check_float,
            "The size of offset",
            abs(offset) if isinstance(offset, int | float) else offset,
            zero_allowed=True,
        )
        encoding, bounds = nn.Identity(), [(-offset / scale, (1 - offset) / scale)] * columns
    else:
        key, default = {"OneBlob": ("n_bins", 16), "SphericalHarmonics": ("degree", 4)}.get(
            kind, ("n_frequencies", 12)
        )
        encoding = section.build(getattr(nn, kind), section.take(key, default))
    section.finish(stochastic_interpolation=False, hash="CoherentPrime", reduction="Concatenation")
    return encoding, bounds


def _grid(section: _Section, storage: str) -> Encoding:
    hashed = section.choice("type", storage, ("Hash", "Dense")) == "Hash"
    size = section.take("log2_hashmap_size", 19)
    grid: Encoding = section.build(
        nn.HashGrid if hashed else nn.DenseGrid,
        levels=section.take("n_levels", 16),
        features=section.take("n_features_per_level", 2),
        base_resolution=section.take("base_resolution", 16),
        scale=section.take("per_level_scale", 2.0),
        interpolation=section.choice(
            "interpolation", "Linear", ("Nearest", "Linear", "Smoothstep")
        ).lower(),
        **({"log2_size": size} if hashed else {}),
    )
    return grid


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
    depth = section.build(
        check_int, "n_hidden_layers", section.take("n_hidden_layers", 5), 0, MAX_DEPTH
    )
    network: nn.MLP = section.build(
        nn.MLP,
        (section.take("n_neurons", 128),) * depth,
        _ACTIVATIONS[section.choice("activation", "ReLU", _ACTIVATIONS)],
        "first" if first_bias else False,
        _ACTIVATIONS[section.choice("output_activation", "None", _ACTIVATIONS)],
    )
    section.finish(feedback_alignment=False)
    return network


def _optimizer(section: _Section) -> Optimizer:
    kind = section.choice("otype", "Adam", ("Adam", "SGD", "EMA", "ExponentialDecay"))
    optimizer: Optimizer
    if kind == "EMA":
        optimizer = section.build(
            replace, _optimizer(section.section("nested")), ema=section.take("decay", 0.99)
        )
    elif kind == "ExponentialDecay":
        defaults = {"base": 0.1, "start": 10_000, "interval": 10_000, "end": 10_000_000}
        options = {name: section.take(f"decay_{name}", value) for name, value in defaults.items()}
        schedule = section.build(nn.ExponentialDecay, **options)
        optimizer = replace(_optimizer(section.section("nested")), schedule=schedule)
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
    section.finish(relative_decay=0, absolute_decay=0, adabound=False, clipping_magnitude=0)
    return optimizer
