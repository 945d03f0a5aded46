"""The methods by which a density passes for one of SciPy's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from tsnn_lab.base import Data, Floats, Seed, check_int
from tsnn_lab.data import as_pandas, is_frame, real_array
from tsnn_lab.runtime import Output


class SciPyMethods(ABC):
    """Their shapes are those of `scipy.stats.multivariate_normal`, or of `norm` for one column."""

    @abstractmethod
    def log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output: ...

    @abstractmethod
    def sample(
        self,
        n: int | None = None,
        context: Data = None,
        *,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output: ...

    @property
    @abstractmethod
    def point_size(self) -> int:
        """How many numbers a point has."""

    def logpdf(self, x: Data, context: Data = None) -> Floats:
        """`log_prob` of points along the last axis of `x`. A lone point gives a number."""
        if is_frame(x := as_pandas(x)):
            return np.asarray(self.log_prob(x, context))
        x = real_array(x, "x")
        shape = x.shape if self.point_size == 1 and x.shape[1:][-1:] != (1,) else x.shape[:-1]
        rows = x.reshape(-1, x.shape[-1] if self.point_size > 1 and x.ndim else 1)
        logs: Floats = np.asarray(self.log_prob(rows, context)).reshape(shape)[()]
        return logs

    def pdf(self, x: Data, context: Data = None) -> Floats:
        """The exponential of `logpdf`."""
        return np.exp(self.logpdf(x, context))

    def rvs(
        self,
        size: int | Sequence[int] | None = None,
        random_state: "Seed | np.random.RandomState" = None,
        context: Data = None,
    ) -> Floats:
        """Draws of shape (*size, dim), or `size` for one column. No `size` gives a lone point."""
        sides = [] if size is None else np.asarray(size, object).ravel().tolist()
        shape = [check_int("size", side, 0) for side in sides]
        if isinstance(random_state, np.random.RandomState):
            random_state = int(random_state.randint(2**63, dtype=np.uint64))
        drawn = np.asarray(self.sample(np.prod(shape, dtype=object), context, seed=random_state))
        last = drawn.shape[-1:] * (self.point_size > 1)
        draws: Floats = drawn.reshape((*drawn.shape[:-2], *shape, *last))[()]
        return draws
