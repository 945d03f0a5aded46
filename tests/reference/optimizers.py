import numpy as np

from tsnn_lab import nn


class Optimizer:
    """Values from `first_cell` on are grid values: a pair without a gradient is left alone."""

    def __init__(self, settings, values, first_cell, steps):
        self.settings, self.first_cell, self.steps = settings, first_cell, steps
        self.values, self.average = values.copy(), values.copy()
        self.anchor = settings.anchor * values
        self.first, self.second, self.updates = np.zeros((3, len(values)))
        self.taken = 0

    def step(self, gradient):
        s, dense = self.settings, np.arange(len(gradient)) < self.first_cell
        moves = dense.copy()
        moves[~dense] = gradient[~dense].reshape(-1, 2).any(axis=1).repeat(2)
        lr = s.lr * s.schedule.factor(self.taken, self.steps)
        pull = s.weight_decay * (self.values - self.anchor) * dense
        decoupled = isinstance(s, nn.AdamW | nn.Lion)
        g = np.clip(gradient, -(s.clip or np.inf), s.clip or np.inf) + pull * (not decoupled)
        updates, second = self.updates + 1, self.second
        if isinstance(s, nn.SGD):
            first = direction = s.momentum * self.first + g
        elif isinstance(s, nn.Lion):
            direction = np.sign(s.betas[0] * self.first + (1 - s.betas[0]) * g)
            first = s.betas[1] * self.first + (1 - s.betas[1]) * g
        else:
            first = s.betas[0] * self.first + (1 - s.betas[0]) * g
            second = s.betas[1] * self.second + (1 - s.betas[1]) * g**2
            spread = np.sqrt(second / (1 - s.betas[1] ** updates))
            direction = first / (1 - s.betas[0] ** updates) / (spread + s.eps)
        values = self.values - lr * (direction + pull * decoupled)
        new = {"values": values, "first": first, "second": second, "updates": updates}
        for name, array in new.items():
            getattr(self, name)[moves] = array[moves]
        self.taken += 1
        self.average = self.values + self.kept() * (self.average - self.values)

    def kept(self):
        """A power law in the step, until that falls as slowly as `ema` does."""
        if not self.settings.ema:
            return 0
        warm = -9 / np.log(self.settings.ema)
        before, now = self.taken - 1, self.taken
        early = (min(before, warm) / min(now, warm)) ** 9
        return early * self.settings.ema ** np.clip(now - warm, 0, 1)
