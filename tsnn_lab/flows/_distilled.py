"""A flow that stands for an ensemble of flows."""

from dataclasses import replace
from typing import Self

import numpy as np

from tsnn_lab.base import Arrays, Record
from tsnn_lab.flows._bijections import SplineLayers
from tsnn_lab.flows._flow import Flow, Mixture

_PREFIX = "ensemble."


class DistilledFlow(Flow):
    """A flow that has learnt from the draws of an `ensemble`, which it keeps.

    It is the `density` of a `SplineFlow` with several members.

    >>> import tsnn_lab as tl
    >>> flow = tl.SplineFlow(members=3, steps=20).fit(tl.datasets.load("moons"), progress=False)
    >>> len(flow.density.ensemble.members)
    3
    """

    ensemble: Mixture

    @classmethod
    def starting_from(cls, ensemble: Mixture, layers: int) -> Self:
        """A copy of the first member, with more layers that start as the identity."""
        first, rng = ensemble.members[0], np.random.default_rng(0)
        assert isinstance(first.bijection, SplineLayers)
        maps = first.marginals, first.context_marginals
        parts = replace(first.bijection, layers=layers), first.prior, first.schema, maps
        orders = Flow.assembled(*parts, rng).layers.orders
        orders[: len(first.layers.orders)] = first.layers.orders
        flow = cls.assembled(*parts, orders)
        flow.weights = np.r_[first.weights, flow.initial_weights(rng)[first.layout.count :]]
        flow.ensemble, flow.notes = ensemble, dict(first.notes)
        flow.device, flow.precision = ensemble.device, ensemble.precision
        return flow

    def config(self) -> dict[str, object]:
        return {**super().config(), "members": len(self.ensemble.shares)}

    def summary(self) -> list[tuple[str, str]]:
        return [*super().summary(), ("members", str(len(self.ensemble.shares)))]

    def to_saved(self) -> tuple[Record, Arrays]:
        (record, arrays), (members, more) = super().to_saved(), self.ensemble.to_saved()
        more["weights"] = self.ensemble.weights
        return record | {"ensemble": members}, arrays | {_PREFIX + n: a for n, a in more.items()}

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        flow = super().from_saved(record, arrays)
        own = {n.removeprefix(_PREFIX): a for n, a in arrays.items() if n.startswith(_PREFIX)}
        flow.ensemble = Mixture.from_saved(record["ensemble"], own)
        flow.ensemble.weights = own["weights"]
        return flow
