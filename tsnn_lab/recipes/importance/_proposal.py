"""A flow mixed with a broad density, perhaps on the sphere. See tsnn/sampling/proposal.slang."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tsnn_lab.base import (
    AnyArray,
    Arrays,
    Data,
    Floats,
    Floats32,
    InputError,
    Record,
    check_choice,
    check_flag,
    check_float,
    check_int,
)
from tsnn_lab.files import Export
from tsnn_lab.flows import Distribution, Flow, Normal, Uniform
from tsnn_lab.flows.internals import plain_rows
from tsnn_lab.runtime import (
    NOTHING,
    Arguments,
    Buffer,
    Device,
    KernelSpec,
    Output,
    Stream,
    output_array,
)
from tsnn_lab.slang import Slang, function_type
from tsnn_lab.train.flow_objectives import ChiSquared, WeightedKL, target_signature

LOSSES = {"kl": WeightedKL, "chi2": ChiSquared}
FIELDS = 3
"""The columns of recipes/evaluations.slang that follow the point and the context."""
BLOCK = 32
"""How many rows share a context and a normalisation. It equals the Slang `kBlockRows`."""
MAX_BITS = 20
"""A Sobol net has up to 2^MAX_BITS points. It equals the Slang `kSobolBits`."""
SPHERE_LABELS = ("azimuth, degrees", "elevation, degrees")


@functools.cache
def _directions(device: Device, dims: int, bits: int) -> Buffer:
    """Joe and Kuo's direction numbers. In Gray code order, point 2^(k + 1) - 1 is number k."""
    table = np.zeros((dims, MAX_BITS), np.uint32)
    if bits:
        from scipy.stats import qmc

        engine = qmc.Sobol(dims, scramble=False)
        engine.random(1)
        for bit in range(bits):
            if bit:
                engine.fast_forward(2**bit - 1)
            table[:, bit] = engine.random(1)[0] * 2**32
    return device.upload(table)


@dataclass(frozen=True)
class Design:
    """How a sequence of draws is made: `UnitPoints` of sampling/unit_points.slang."""

    key: tuple[int, int]
    defensive: float
    bits: int = 0
    """Each run of 2^bits draws comes from one scrambled Sobol net."""

    def arguments(self, device: Device, dims: int) -> Arguments:
        points = {"key": self.key, "bits": self.bits}
        directions = _directions(device, dims, self.bits)
        return {"defensive": self.defensive, "points": {**points, "directions": directions}}


class Proposal(Distribution):
    """On the sphere, the flow's two columns are azimuth and height, and points are directions."""

    def __init__(
        self, flow: Flow, *, sphere: bool, log: bool, defensive: float, loss: str, evals: int
    ) -> None:
        self._flow = flow
        self.sphere = check_flag("sphere", sphere)
        self.log = check_flag("log", log)
        """Whether the target gives logs."""
        self.defensive = check_float("defensive", defensive, zero_allowed=True, below=1)
        self.loss = check_choice("loss", loss, LOSSES)
        self.evals = check_int("evals", evals, 0)
        """How many evaluations the first training schedule makes."""
        self._evals_used = [0]
        self.landmarks: Floats | None = None
        """Points of each peak that only a climb has found, (peaks, points, dim + 2). The last two
        columns are the log of the peak's own density there, and its share of the target's mass."""
        if (sphere and flow.dim != 2) or flow.prior not in (Normal(), Uniform()):
            raise ValueError("its flow is not a sampler's.")
        self.schema, self.layout, self.log_constant = flow.schema, flow.layout, flow.log_constant
        self.marginals, self.context_marginals = flow.marginals, flow.context_marginals
        macros = flow.compiled.macros | {"ON_SPHERE": int(sphere)}
        self.compiled, self.weights = replace(flow.compiled, macros=macros), flow.weights

    @property
    def evals_used(self) -> int:
        """How often the target has been evaluated. Copies of the model share this count."""
        return self._evals_used[0]

    @evals_used.setter
    def evals_used(self, count: int) -> None:
        self._evals_used[0] = count

    @property
    def point_size(self) -> int:
        """How many numbers a point has outside the kernels: 3 for a direction, or else `dim`."""
        return self.dim + self.sphere

    @property
    def row_length(self) -> int:
        """The number of columns in a table of evaluations."""
        return self.point_size + self.context + FIELDS

    # Queries

    def kernel(
        self, entry: str, half: bool, path: str = "importance", **more: object
    ) -> KernelSpec:
        return super().kernel(entry, half, path, **more)

    def target_kernel(self, half: bool, target: Slang) -> KernelSpec:
        signature = target_signature(target, self.point_size, self.context, False)
        if not self.marginals.fits_float32(reach=1e5):
            raise InputError(
                "A Slang target gets its points in float32, which cannot resolve so narrow a "
                "domain this far from zero. Shift the domain to zero, or use a Python function."
            )
        return self.kernel(
            "drawAndEvaluate",
            half,
            TARGET_FUNCTION=function_type(target.source, signature, differentiable=False),
            TARGET_COLUMNS=self.point_size,
            TARGET_CONTEXT=self.context,
            TARGET_IS_LOG=str(self.log).lower(),
        )

    def log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        rows, points, contexts = self.read_points(x, context)
        log_probs, more = self.log_prob_stream(out, (rows,)), {"defensive": self.defensive}
        self.run("logProb", rows, points, more, source=points, context=contexts, logProbs=log_probs)
        return log_probs.array

    def grad_log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        raise InputError("A sampler's proposal has no grad_log_prob.")

    def draw(self, design: Design, rows: int, contexts: Floats) -> tuple[Floats, Floats]:
        """Points and log densities. Each row of `contexts` serves an equal run of the rows."""
        points, log_probs = self.draw_stream(None, (rows,)), self.log_prob_stream(None, (rows,))
        given = self.context_stream(contexts, rows // len(contexts)) if contexts.size else NOTHING
        more = design.arguments(self.placed()[0], self.dim)
        self.run("draw", rows, points, more, context=given, result=points, logProbs=log_probs)
        return np.asarray(points.array), np.asarray(log_probs.array)

    def draw_arguments(self, key: tuple[int, int]) -> Arguments:
        return Design(key, self.defensive).arguments(self.placed()[0], self.dim)

    def is_scaled(self, points: Stream) -> bool:
        return not self.sphere and super().is_scaled(points)

    def draw_stream(self, out: object, shape: tuple[int, ...]) -> Stream:
        maps, array = self.marginals, output_array(out, (*shape, self.point_size), np.float64)

        def inside(points: Floats32) -> Floats:
            """Keeps rounding from putting a point on a bound, where a target may be singular."""
            margin = 1e-9 * maps.width
            return np.clip(maps.unscale(points), maps.lower + margin, maps.upper - margin)

        return Stream(array, self.point_size, _unit if self.sphere else inside)

    def read_points(
        self, x: Data, context: Data, inside: bool = False
    ) -> tuple[int, Stream, Stream]:
        if not self.sphere:
            return super().read_points(x, context)
        rows, x = plain_rows(x, "x", 3)
        if isinstance(x, np.ndarray) and not x.any(axis=1).all():
            raise InputError(f"Row {x.any(axis=1).argmin()} of x is zero, not a direction.")
        return rows, Stream(x, 3, _unit), self.read_contexts(None, context, rows)

    # Pictures

    def places_of(self, points: Floats) -> Floats:
        """Where a picture shows the points: directions become azimuth and elevation."""
        if not self.sphere:
            return points
        x, y, z = points.T
        return np.asarray(np.degrees([np.arctan2(x, -z), np.arcsin(np.clip(y, -1, 1))]).T)

    def points_at(self, places: Floats) -> Floats:
        if not self.sphere:
            return places
        azimuth, elevation = np.radians(places).T
        radius = np.cos(elevation)
        return np.stack([radius * np.sin(azimuth), np.sin(elevation), -radius * np.cos(azimuth)], 1)

    def limits_of(self, places: Floats, weights: Floats) -> Floats:
        """The bounds, or a margin around the target's mass where that is far smaller."""
        if self.sphere:
            return np.array([(-180.0, 180.0), (-90.0, 90.0)])
        lower, upper = self.support.T
        some = places[np.random.default_rng(0).choice(len(places), 5000, p=weights / weights.sum())]
        low, high = np.quantile(some, [0.005, 0.995], axis=0)
        margin = 0.3 * (high - low) + (high == low)
        near = np.c_[np.maximum(low - margin, lower), np.minimum(high + margin, upper)]
        return np.where((upper - lower < 8 * (high - low))[:, None], self.support, near)

    # Model

    def _settings(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("sphere", "log", "defensive", "loss", "evals")}

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        return self._flow.initial_weights(rng)

    def config(self) -> dict[str, object]:
        return self._flow.config() | self._settings()

    def summary(self) -> list[tuple[str, str]]:
        domain = "directions" if self.sphere else f"{self.dim} dimensions"
        own = [row for row in self._flow.summary() if row[0] in ("context", "layers")]
        return [("domain", domain), *own, ("evaluations", f"{self.evals_used:,}")]

    def export(self) -> Export:
        own = super().export()
        constants = np.array([self.log_constant, self.defensive], np.float32)
        return replace(own, template="sampler", buffers={**own.buffers, "constants": constants})

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = self._flow.to_saved()
        if self.landmarks is not None:
            arrays = {**arrays, "landmarks": self.landmarks}
        return {**record, "sampler": self._settings(), "evals_used": self.evals_used}, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        proposal = cls(Flow.from_saved(record, arrays), **record["sampler"])
        proposal.evals_used = check_int("evals_used", record["evals_used"], 0)
        if "landmarks" in arrays:
            peaks, points, _ = arrays["landmarks"].shape
            proposal.landmarks = arrays["landmarks"].reshape(peaks, points, proposal.dim + 2)
        return proposal


def _unit(directions: AnyArray) -> Floats:
    exact = directions.astype(np.float64)
    return np.asarray(exact / np.linalg.norm(exact, axis=1, keepdims=True))
