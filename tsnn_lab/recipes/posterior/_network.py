"""The members of a posterior: each is a summary network, and a flow given its features.

The kernels' side is shaders/tsnn/posteriors/summary.slang.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from tsnn_lab.base import Arrays, Floats, Floats32, Record, check_flag, check_int
from tsnn_lab.data import Encoded, Names
from tsnn_lab.flows import Flow, Mixture
from tsnn_lab.nn import Model
from tsnn_lab.nn.internals import Dense, Layout
from tsnn_lab.recipes.posterior._inputs import Inputs
from tsnn_lab.runtime import KernelSpec, Stream, run_over_rows

WIDTH, DEPTH = 128, 3
"""Of the hidden layers of a summary network."""
_INPUT_BLOCK = 32
"""It equals the Slang `kInputBlock`."""


@dataclass(frozen=True)
class Origin:
    """What a posterior keeps of its simulations."""

    prior_draws: Floats
    has_holes: bool
    """Whether the prior is zero in places within its bounds."""
    simulations: int
    failures: int
    rounds: int
    """With more than one, the posterior holds only for `observed`."""
    observed: Floats | None
    """(1, columns)."""


class Network(Model):
    """Its weights are those of the mixture of the members' flows, then each summary network's."""

    def __init__(self, flows: Mixture, inputs: Inputs, origin: Origin) -> None:
        self.flows, self.inputs, self.origin = flows, inputs, origin
        self.members, self.features = len(flows.shares), flows.context
        self.dim, self.names = flows.dim, flows.columns
        self.labels = self.names or tuple(f"θ{i}" for i in range(self.dim))
        count = inputs.columns + 1
        blocks = [min(count - first, _INPUT_BLOCK) for first in range(0, count, _INPUT_BLOCK)]
        self._summary = Layout(
            [
                *(Dense(WIDTH, size, False, (0, _INPUT_BLOCK)) for size in blocks),
                *[Dense(WIDTH, WIDTH)] * (DEPTH - 1),
                *[Dense(WIDTH, self.features)] * 2,
            ]
        )
        self.layout = Layout([*flows.layout.layers, *self._summary.layers * self.members])
        self.macros = {
            "SUMMARY_WIDTH": WIDTH,
            "SUMMARY_DEPTH": DEPTH,
            "SUMMARY_FEATURES": self.features,
        }

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        """The features start nearly linear in the data, and the couplings' networks ignore them. A
        posterior's shape then varies with the data only where the simulations show that it does."""
        flows, summaries, seen = self.flows.initial_weights(rng), [], self.dim // 2
        pieces, layers = self.flows.layout.split(flows), self.flows.members[0].layers
        trunks = [row.trunk for row in layers.rows if row.trunk < row.head]
        for member, trunk in itertools.product(range(self.members), trunks):
            matrix = pieces[member * len(layers.dense) + trunk][0]
            matrix[:, : self.features] = 0
            matrix *= np.sqrt(matrix.shape[1] / max(seen, 1))
        for _ in range(self.members):
            summaries.append(weights := np.zeros(self._summary.count, np.float32))
            spreads = [*[WIDTH**-0.5] * (DEPTH - 1), 0.1 * WIDTH**-0.5, WIDTH**-0.5]
            first = [(self.inputs.columns + 1) ** -0.5] * (len(self._summary.layers) - len(spreads))
            pieces = self._summary.split(weights)
            for (matrix, _), spread in zip(pieces, first + spreads, strict=True):
                matrix[:] = rng.normal(0, spread, matrix.shape)
        return np.concatenate([flows, *summaries])

    # Queries

    def member_flows(self) -> list[Flow]:
        """Each member's flow, with its present weights. Its context is that member's features."""
        count = self.flows.layout.count
        flows = self.derived(
            "flows", lambda _: self.flows.with_weights(self.weights[:count]).members
        )
        for flow in flows:
            flow.device, flow.precision = self.device, self.precision
        return flows

    def summary_kernel(self, half: bool) -> KernelSpec:
        return KernelSpec.of("recipes/posterior_summary.slang", "summarizeData", self.macros, half)

    def summaries(self, x: Floats, member: int) -> Floats:
        """A member's features of these rows of data, (n, features)."""
        half = self.precision == "half"
        device, weights = self.on_device(half)
        [kernel] = device.kernels(self.summary_kernel(half))
        launch = kernel.bind(
            {"weights": weights, "offset": self.flows.layout.size, "member": member}
        )
        data, features = (
            Stream(x, x.shape[1], self.inputs.encode),
            np.empty((len(x), self.features)),
        )
        run_over_rows(
            device, launch, len(x), {"data": data}, {"features": Stream(features, self.features)}
        )
        return features

    def member_log_probs(self, theta: Floats, x: Floats, member: int) -> Floats:
        """`x` has one row, or one for each row of `theta`."""
        flow = self.member_flows()[member]
        return np.asarray(flow.log_prob(theta, Encoded(self.summaries(x, member))))

    def log_prob(self, theta: Floats, x: Floats) -> Floats:
        logs = [self.member_log_probs(theta, x, member) for member in range(self.members)]
        return np.asarray(np.logaddexp.reduce(logs) - np.log(self.members))

    def member_sample(self, n: int, x: Floats, member: int, rng: np.random.Generator) -> Floats:
        flow = self.member_flows()[member]
        return np.asarray(flow.sample(n, Encoded(self.summaries(x, member)), seed=rng))

    def sample(self, n: int, x: Floats, rng: np.random.Generator) -> Floats:
        """(len(x), n, dim). The members share the draws at random."""
        counts = rng.multinomial(n, np.full(self.members, 1 / self.members)).tolist()
        parts = [self.member_sample(count, x, k, rng) for k, count in enumerate(counts)]
        return np.concatenate(parts, axis=1)[:, rng.permutation(n)]

    # Model

    def config(self) -> dict[str, object]:
        layers = self.flows.members[0].bijection.parts[-1].config()  # type: ignore[attr-defined]
        return {
            **{name: layers[name] for name in ("layers", "bins", "hidden")},
            "members": self.members,
            "features": self.features,
            "simulations": self.origin.simulations,
            "rounds": self.origin.rounds,
            "bounds": list(map(tuple, self.flows.support.tolist())),
        }

    def summary(self) -> list[tuple[str, str]]:
        origin = self.origin
        runs = f"{origin.simulations:,}" + f" in {origin.rounds} rounds" * (origin.rounds > 1)
        return [
            ("parameters", ", ".join(self.names or [str(self.dim)])),
            ("data", f"{self.inputs.columns:,} values, summed up in {self.features} features"),
            (
                "simulations",
                runs + f", of which {origin.failures:,} failed" * bool(origin.failures),
            ),
            ("holds for", "any observation" if origin.rounds == 1 else "one observation"),
            ("members", str(self.members)),
        ]

    def to_saved(self) -> tuple[Record, Arrays]:
        (flows, arrays), origin = self.flows.to_saved(), self.origin
        record = {"flows": flows, "data_names": self.inputs.names and list(self.inputs.names)}
        record |= {
            n: getattr(origin, n) for n in ("simulations", "failures", "rounds", "has_holes")
        }
        arrays |= {**self.inputs.to_saved(), "prior_draws": origin.prior_draws}
        if origin.observed is not None:
            arrays["observed"] = origin.observed
        return record, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        names: Names = record["data_names"] and tuple(map(str, record["data_names"]))
        flows, inputs = (
            Mixture.from_saved(record["flows"], arrays),
            Inputs.from_saved(names, arrays),
        )
        observed = arrays["observed"].reshape(1, inputs.columns) if "observed" in arrays else None
        counts = {n: check_int(n, record[n], 0) for n in ("simulations", "failures", "rounds")}
        draws, has_holes = arrays["prior_draws"].reshape(-1, flows.dim), record["has_holes"]
        origin = Origin(draws, check_flag("has_holes", has_holes), observed=observed, **counts)
        members = flows.members
        is_alike = all(flow.bijection == members[0].bijection for flow in members)
        is_whole = len(origin.prior_draws) and (origin.rounds == 1 or observed is not None)
        if not (is_alike and is_whole and flows.context):
            raise ValueError("its flows are not a posterior's.")
        return cls(flows, inputs, origin)
