"""The objective of a posterior's members. Its kernel is recipes/posterior_training.slang."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import Floats, Floats32, Indices
from tsnn_lab.recipes.posterior._network import Network
from tsnn_lab.runtime import Arguments, Buffer, KernelSpec, Work, rows_arguments
from tsnn_lab.train import Objective, Program, Rows, Setup
from tsnn_lab.train.flow_ensembles import MembersProgram
from tsnn_lab.train.flow_objectives import likelihood_of
from tsnn_lab.train.flow_program import log_probs_at


def training_kernel(network: Network, half: bool, batch_size: int) -> KernelSpec:
    flow = network.flows.members[0]
    kernel = flow.kernel("trainPosterior", half, "posterior_training", **network.macros)
    return replace(kernel, work=Work("train flow", batch_size, flow.compiled.table.head_size))


def _encoded(network: Network, rows: Rows) -> dict[str, Floats32]:
    return {
        "points": network.flows.marginals.scale(np.asarray(rows.x)),
        "data": network.inputs.encode(np.asarray(rows.context)),
        "folds": np.asarray(rows.y, np.float32)[:, None],
    }


@dataclass(frozen=True)
class PosteriorLikelihood(Objective):
    """Each member's likelihood of the parameters, a row's `x`, given the data, its `context`.

    Its `y` is the number of the member that must not train on it. Validation scores it by that one.
    """

    def bind(self, setup: Setup) -> Program:
        return _PosteriorProgram(setup, setup.model_as(Network, self))


class _PosteriorProgram(MembersProgram):
    def __init__(self, setup: Setup, network: Network) -> None:
        feed = setup.batches.open(setup, lambda rows: _encoded(network, rows))
        super().__init__(setup, network.flows, network.flows.members, feed)
        self._network = network
        self.kernels[0] = training_kernel(network, setup.half, self.batch_size)
        self.kernels.append(network.summary_kernel(half=False))

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        shared = dict(super().arguments(weights, cell_gradients))
        del shared["isSpread"]
        return {**shared, "offset": self._network.flows.layout.size}

    def measure(self, rows: Rows) -> Callable[[Buffer], float]:
        arrays = _encoded(self._network, rows)
        folds = [np.flatnonzero(rows.y == member) for member in range(self._network.members)]
        scorers = [self._scorer(arrays, fold, k) for k, fold in enumerate(folds) if len(fold)]
        loss = likelihood_of(self._network.flows, None)

        def loss_of(values: Buffer) -> float:
            weights = {"values": values, "halves": values}  # a float32 kernel never reads halves
            found = np.concatenate([score(weights) for score in scorers])
            return loss(found) if np.isfinite(found).all() else np.inf

        return loss_of

    def _scorer(
        self, arrays: dict[str, Floats32], fold: Indices, member: int
    ) -> Callable[[Arguments], Floats]:
        network, device, count = self._network, self.device, len(fold)
        features = device.allocate(4 * count * network.features)
        summarize = device.kernels(self.kernels[-1])[0].bind(
            {
                "offset": network.flows.layout.size,
                "member": member,
                "range": {"first": 0, "count": count},
                "data": rows_arguments(device.upload(arrays["data"][fold]), network.inputs.columns),
                "features": rows_arguments(features, network.features),
            }
        )
        points = arrays["points"][fold]
        log_probs = log_probs_at(network.flows, device, self.kernels[1], points, features)

        def score(weights: Arguments) -> Floats:
            summarize.update({"weights": weights}).run(count)
            return log_probs(self.member(weights, member))

        return score
