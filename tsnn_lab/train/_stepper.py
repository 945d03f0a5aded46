"""Takes training steps on a device: one launch for the gradient, one for the optimiser."""

import math

import numpy as np

from tsnn_lab.base import Arrays, Floats
from tsnn_lab.nn import Optimizer
from tsnn_lab.nn.internals import Weights
from tsnn_lab.runtime import Accumulator, Arguments, Buffer
from tsnn_lab.train._cells import CellState
from tsnn_lab.train._program import Program
from tsnn_lab.train._state import Pace, TrainingState

MAX_CHUNK = 1024
"""The most steps between two readings of the losses."""


class Stepper:
    """`arrays` is what `snapshot` gave, or only the weights as "values" for a fresh start."""

    def __init__(self, program: Program, optimizer: Optimizer, arrays: Arrays) -> None:
        device, layout, batch = program.device, program.layout, program.batch_size
        self.program = program
        self.optimizer = optimizer
        """It may be replaced by one that differs only in `lr`."""
        self.losses: list[Floats] = []
        """The loss of each step, in one array for each call of `run`. A skipped step has NaN."""
        self._half = program.kernels[0].half
        later = [optimizer.kernel(self._half, "publish")] * bool(
            layout.cells and (optimizer.ema or device.backend(self._half).half)
        )
        optimize, train, *_ = device.kernels(optimizer.kernel(self._half), *program.kernels, *later)

        values = arrays["values"]
        self._weights = Weights(device, layout, values)
        self._average = self._weights.values
        if optimizer.ema:
            self._average = device.upload(layout.pad(arrays.get("average", values)))
        self._published: Weights | None = None
        network = layout.networks
        fresh = {"anchor": optimizer.anchor * values[: network.count]}
        fresh |= dict.fromkeys(("first", "second"), np.zeros(network.count))
        self._dense = {n: device.upload(network.pad(arrays.get(n, a))) for n, a in fresh.items()}
        self._cells = CellState(device, layout, batch, self._half, bool(optimizer.ema), arrays)
        self._losses = Accumulator(device, MAX_CHUNK, batch)
        gradients = Accumulator(device, network.size, batch).arguments
        self._averaging = {"rate": -math.log(optimizer.ema) if optimizer.ema else 0.0}

        step = {"gradients": gradients, "losses": self._losses.arguments, "key": program.key}
        arguments = program.arguments(self._weights.arguments, self._cells.gradients)
        self.train = train.bind({**arguments, "step": step})
        settings = {
            "rule": optimizer.rule_settings(),
            "gradientLimit": optimizer.clip or 1e18,  # whose square is finite
            "averaging": self._averaging,
            "decoupledDecay": 0.0,
            "coupledDecay": 0.0,
        }
        dense = {
            **self._weights.arguments,
            "average": self._average,
            "anchors": self._dense["anchor"],
            "firstMoments": self._dense["first"],
            "secondMoments": self._dense["second"],
            "gradients": gradients,
            "count": network.size,
        }
        self.optimize = optimize.bind(
            {
                "settings": settings,
                "dense": dense,
                "sparse": self._cells.arguments,
                "losses": self._losses.arguments,
            }
        )
        self.optimize.uneven = bool(layout.cells)

    def run(self, state: TrainingState, count: int, pace: Pace) -> None:
        """Take `count` steps. If a launch fails, `state.step` and `losses` count those taken."""
        program, optimizer = self.program, self.optimizer
        train, optimize, batch = self.train, self.optimize, program.batch_size
        assert optimizer.lr is not None and optimizer.schedule is not None
        decay = "settings.decoupledDecay" if optimizer.decouples_decay else "settings.coupledDecay"
        train.set("step.batchSize", batch)
        threads = program.layout.networks.size + self._cells.size_for(batch, train, optimize)
        first = state.step
        try:
            for slot, step in enumerate(range(first, first + count)):
                taken = step - pace.start
                program.prepare_step(step, train)
                if not slot:  # a program may choose its scale as it prepares a chunk's first step
                    optimize.set("settings.gradientScale", 1 / (batch * program.loss_scale))
                train.set("step.index", step)
                train.set("step.lossSlot", slot)
                train.run(batch)
                rate = optimizer.lr * pace.lr_factor * optimizer.schedule.factor(taken, pace.length)
                optimize.set("lossSlot", slot)
                optimize.set("step", taken + 1)
                optimize.set("settings.rule.learningRate", rate)
                optimize.set(decay, optimizer.decay_at(min(taken / pace.length, 1)))
                optimize.run(threads)
                state.step += 1
        finally:
            self.losses.append(np.full(state.step - first, np.nan))
            sums = self._losses.take()[: state.step - first].astype(np.float64)
            np.putmask(self.losses[-1], np.isfinite(sums), sums / batch + program.loss_offset)

    def master_values(self, taken: int) -> Buffer:
        """The model's float32 weights after `taken` steps."""
        if self.optimizer.ema and not self.program.layout.cells:
            return self._average
        self.weights(taken, half=False)
        return (self._published or self._weights).values

    def weights(self, taken: int, half: bool) -> Arguments:
        """The model's weights after `taken` steps, for a kernel of this precision."""
        device, layout = self.program.device, self.program.layout
        if self.optimizer.ema:
            self._published = self._published or Weights(device, layout)
            self._publish(taken, self._published.arguments)
            return self._published.arguments
        if layout.cells and device.backend(self._half).half and not half:
            unused = {name: device.placeholder(written=True) for name in ("values", "halves")}
            self._publish(taken, unused)
        return self._weights.arguments

    def _publish(self, taken: int, target: Arguments) -> None:
        device, layout = self.program.device, self.program.layout
        [kernel] = device.kernels(self.optimizer.kernel(self._half, "publish"))
        pairs = layout.size // 2
        launch = kernel.bind(
            {
                "averaging": self._averaging,
                "values": self._weights.values,
                "cellStates": self._cells.states,
                "average": self._average if self.optimizer.ema else device.placeholder(False),
                "lastSteps": self._cells.last_steps,
                "publishedValues": target["values"],
                "publishedHalves": target["halves"],
                "densePairs": layout.networks.size // 2,
                "pairs": pairs,
                "step": taken,
            }
        )
        for first in range(0, pairs, device.launch_samples):
            launch.set("first", first)
            launch.run(min(pairs - first, device.launch_samples))

    def snapshot(self) -> Arrays:
        """The weights and the optimiser's state. Call `master_values` first, to update them."""
        layout = self.program.layout
        arrays = {name: layout.networks.unpad(kept.read()) for name, kept in self._dense.items()}
        arrays["values"] = self._weights.read()
        if self.optimizer.ema:
            arrays["average"] = layout.unpad(self._average.read())
        return arrays | self._cells.snapshot()
