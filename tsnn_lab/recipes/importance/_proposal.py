"""Flows mixed with a broad density, perhaps on the sphere. See tsnn/sampling/proposal.slang."""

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
from tsnn_lab.flows import Bijection, Chain, Distribution, Flow, Mixture, Normal, Uniform
from tsnn_lab.flows.internals import plain_rows
from tsnn_lab.recipes.importance._integral import Integral
from tsnn_lab.runtime import (
    NOTHING,
    Arguments,
    Buffer,
    Device,
    KernelSpec,
    Output,
    Stream,
    output_array,
    takes_cuda_arrays,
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
EXPLORING_SHARE = 0.2
"""About this share of the evaluations of rounds is spread over the whole domain."""
_EVIDENCE = "evidence."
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

    def arguments(self, device: Device, proposal: "Proposal") -> Arguments:
        directions = _directions(device, proposal.dim, self.bits)
        return {
            "defence": {"broad": self.defensive, "stray": proposal.stray},
            "points": {"key": self.key, "bits": self.bits, "directions": directions},
        }


class Proposal(Distribution):
    """On the sphere, the flow's two columns are azimuth and height, and points are directions."""

    def __init__(
        self,
        flow: Flow | Mixture,
        *,
        sphere: bool = False,
        log: bool = False,
        defensive: float = 0,
        stray: float = 0,
        loss: str = "kl",
        evals: int = 0,
        periods: Floats | None = None,
    ) -> None:
        self._flow = flow
        self.sphere = check_flag("sphere", sphere)
        self.log = check_flag("log", log)
        """Whether the target gives logs."""
        self.defensive = check_float("defensive", defensive, zero_allowed=True, below=1)
        self.stray = check_float("stray", stray, zero_allowed=True, below=1)
        """See the Slang `Defence`."""
        self.loss = check_choice("loss", loss, LOSSES)
        self.evals = check_int("evals", evals, 0)
        """How many evaluations the first training schedule makes."""
        self._evals_used = [0]
        self.periods = np.full((2, flow.dim), np.nan) if periods is None else periods
        """The ends of each periodic column, and NaN for the others. The flow's own bounds are a
        period apart too, but are placed where the target has little mass."""
        self.landmarks: Floats | None = None
        """Points where the target is known to have mass that the draws may miss, (n, dim + 2). The
        last columns are the log of the normalised target, and the point's share of the mass."""
        self.broad_draws = 0
        """How many of the fit's evaluations were spread as the prior is, or evenly over the box."""
        self.has_prior, self.vectorized = False, True
        self.evidence: Integral | None = None
        """The fit's own estimate."""
        self.members = 1 if isinstance(flow, Flow) else len(flow.shares)
        priors = {own.prior for own in ([flow] if isinstance(flow, Flow) else flow.members)}
        if (sphere and flow.dim != 2) or priors - {Normal(), Uniform()}:
            raise ValueError("its flow is not a sampler's.")
        self.device, self.precision = flow.device, flow.precision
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

    @property
    def is_periodic(self) -> bool:
        return not np.isnan(self.periods).all()

    @property
    def support(self) -> Floats:
        return np.where(np.isnan(self.periods.T), super().support, self.periods.T)

    def scale(self, x: AnyArray) -> Floats32:
        return self.marginals.scale(turned(x, self.marginals.lower, self.periods))

    def unscale(self, scaled: Floats32) -> Floats:
        """It keeps rounding from putting a point on a bound, where a target may be singular."""
        maps = self.marginals
        margin = 1e-9 * maps.width
        x = np.clip(maps.unscale(scaled), maps.lower + margin, maps.upper - margin)
        return turned(x, self.periods[0], self.periods)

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

    @takes_cuda_arrays
    def log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        rows, points, contexts = self.read_points(x, context)
        log_probs, more = (
            self.log_prob_stream(out, (rows,)),
            {"defence": {"broad": self.defensive, "stray": self.stray}},
        )
        self.run("logProb", rows, points, more, source=points, context=contexts, logProbs=log_probs)
        return log_probs.array

    def grad_log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        raise InputError("A sampler's proposal has no grad_log_prob.")

    def draw(self, design: Design, rows: int, contexts: Floats) -> tuple[Floats, Floats]:
        """Points and log densities. Each row of `contexts` serves an equal run of the rows."""
        points, log_probs = self.draw_stream(None, (rows,)), self.log_prob_stream(None, (rows,))
        given = self.context_stream(contexts, rows // len(contexts)) if contexts.size else NOTHING
        more = design.arguments(self.placed()[0], self)
        self.run("draw", rows, points, more, context=given, result=points, logProbs=log_probs)
        return np.asarray(points.array), np.asarray(log_probs.array)

    def draw_arguments(self, key: tuple[int, int]) -> Arguments:
        return Design(key, self.defensive).arguments(self.placed()[0], self)

    def is_scaled(self, points: Stream) -> bool:
        return not self.sphere and super().is_scaled(points)

    def draw_stream(self, out: object, shape: tuple[int, ...]) -> Stream:
        array = output_array(out, (*shape, self.point_size), np.float64)
        return self._on_host(Stream(array, self.point_size, _unit if self.sphere else self.unscale))

    def _on_host(self, points: Stream) -> Stream:
        if points.on_device and self.is_periodic:
            raise InputError("A sampler with periodic parameters takes no DeviceArray.")
        return points

    def read_points(
        self, x: Data, context: Data, inside: bool = False
    ) -> tuple[int, Stream, Stream]:
        if not self.sphere:
            rows, points, contexts = super().read_points(x, context)
            return rows, self._on_host(replace(points, convert=self.scale)), contexts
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
        return {
            name: vars(self)[name]
            for name in ("sphere", "log", "defensive", "stray", "loss", "evals")
        }

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        return self._flow.initial_weights(rng)

    def config(self) -> dict[str, object]:
        flow = self._first_flow()
        return (
            flow.config()
            | self._layers().config()
            | self._settings()
            | {
                "bounds": list(map(tuple, self.support.tolist())),
                "periodic": np.flatnonzero(~np.isnan(self.periods[0])).tolist(),
                "members": self.members,
            }
        )

    def _first_flow(self) -> Flow:
        return self._flow if isinstance(self._flow, Flow) else self._flow.members[0]

    def _layers(self) -> Bijection:
        """The learnt ones, which come after any whitening."""
        layers = self._first_flow().bijection
        return layers.parts[-1] if isinstance(layers, Chain) else layers

    def summary(self) -> list[tuple[str, str]]:
        domain = "directions" if self.sphere else f"{self.dim} dimensions"
        rows = [("domain", ", ".join(self.columns or [domain]))]
        rows += [row for row in self._first_flow().summary() if row[0] == "context"]
        rows += [("layers", self._layers().describe())]
        rows += [("modes", str(self.members))] * (self.members > 1)
        if self.evidence is not None:
            rows.append(("log evidence", self.evidence.headline()))
        return [*rows, ("evaluations", f"{self.evals_used:,}")]

    def export(self) -> Export:
        if self.is_periodic:
            raise InputError("A sampler with periodic parameters cannot be exported.")
        own = super().export()
        constants = np.array([self.log_constant, self.defensive, self.stray], np.float32)
        return replace(own, template="sampler", buffers={**own.buffers, "constants": constants})

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = self._flow.to_saved()
        record = {**record, "sampler": self._settings(), "evals_used": self.evals_used}
        record |= {name: vars(self)[name] for name in ("broad_draws", "has_prior", "vectorized")}
        arrays = arrays | ({"periods": self.periods} if self.is_periodic else {})
        if self.landmarks is not None:
            arrays["landmarks"] = self.landmarks
        if self.evidence is not None:
            record["evidence"], more = self.evidence.to_saved()
            arrays |= {_EVIDENCE + name: array for name, array in more.items()}
        return record, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        flow = (Mixture if "members" in record else Flow).from_saved(record, arrays)
        periods = arrays["periods"].reshape(2, flow.dim) if "periods" in arrays else None
        proposal = cls(flow, **record["sampler"], periods=periods)
        proposal.evals_used = check_int("evals_used", record["evals_used"], 0)
        proposal.has_prior = check_flag("has_prior", record.get("has_prior", False))
        proposal.vectorized = check_flag("vectorized", record.get("vectorized", True))
        broad_draws = record.get("broad_draws", int(EXPLORING_SHARE * proposal.evals))
        proposal.broad_draws = check_int("broad_draws", broad_draws, 0)
        if "landmarks" in arrays:
            proposal.landmarks = arrays["landmarks"].reshape(-1, flow.dim + 2)
        if "evidence" in record:
            own = {n.removeprefix(_EVIDENCE): a for n, a in arrays.items() if _EVIDENCE in n}
            proposal.evidence = Integral.from_saved(record["evidence"], own, flow.columns)
        return proposal


def turned(x: AnyArray, lower: Floats, periods: Floats) -> Floats:
    """The points with each periodic column moved, by whole periods, to the one from `lower`."""
    if np.isnan(periods).all():
        return x
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(periods[0]), x, lower + (x - lower) % (periods[1] - periods[0]))


def _unit(directions: AnyArray) -> Floats:
    exact = directions.astype(np.float64)
    return np.asarray(exact / np.linalg.norm(exact, axis=1, keepdims=True))
