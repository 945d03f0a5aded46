"""TableFlow."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base import (
    Data,
    Floats,
    Frame,
    InputError,
    Report,
    Seed,
    check_choice,
    check_float,
    check_int,
    generator,
)
from tsnn_lab.data import DEFAULT_SHARE, as_list, row_chunks
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.table import _queries
from tsnn_lab.recipes.table._columns import UNKNOWN, Categories, Numbers
from tsnn_lab.recipes.table._kinds import infer_schema
from tsnn_lab.recipes.table._network import TableNetwork, check_hidden, kernel
from tsnn_lab.recipes.table._rules import Rules
from tsnn_lab.recipes.table._schema import SCORE, SYMBOL, Cells, read_frame
from tsnn_lab.recipes.table._training import HIDDEN, HiddenCells, TableData, default_training
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.train import Rows, Validation
from tsnn_lab.train.internals import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tsnn_lab.widgets import View

_MAX_DRAWN_CELLS = 2 * 10**9


class TableFlow(Recipe[TableNetwork]):
    """A density over the rows of a table of up to 200 columns, which conditions on any of them.

    The columns may hold numbers, categories, booleans, dates and times, with missing cells. A
    table is a pandas, polars or Arrow frame, a dict of columns, an array, or the path of a file.
    A setting left as None is chosen from the data; `config` shows what was used.

    Args:
        kinds: What some columns are, by name: "real", "whole", "category", "boolean", "date", or
            "omit" to leave one out. The kinds of the others are inferred.
        hidden: The widths of the network's 1 to 8 hidden layers, all equal and up to 256.
        early_stopping: Whether to stop once validation has stalled. On unless `steps` is given.
            Either way, the model keeps the weights that validated best.

    >>> import tsnn_lab as tl
    >>> penguins = tl.datasets.load("penguins")
    >>> model = tl.TableFlow(steps=100).fit(penguins, progress=False)
    >>> model.sample(3, given={"species": "Gentoo"}, seed=0)["island"].tolist()
    ['Biscoe', 'Biscoe', 'Biscoe']
    """

    _: KW_ONLY
    kinds: Mapping[Any, str] | None = None
    hidden: tuple[int, ...] | None = None
    early_stopping: bool | None = None

    def fit(
        self,
        table: Data,
        y: Data = None,
        *,
        kinds: Mapping[Any, str] | None = None,
        validation: float = DEFAULT_SHARE,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Fit the density afresh, and return the model.

        Args:
            table: The rows. Identifiers and free text are left out, with a notice.
            y: Ignored, as scikit-learn expects. To predict a column, keep it in the table.
            kinds: More entries for the setting `kinds`, for this fit alone.
            validation: The share of the rows, up to 4,000 of them, that choose the best weights.
            progress: Whether to show a progress bar.
            live: Whether to show the draws and the training curve as they change.
        """
        self.pause_panel()
        hidden = check_hidden(HIDDEN if self.hidden is None else self.hidden)
        share = check_float("validation", validation, zero_allowed=True, below=1)
        for said in (self.kinds, kinds):
            if not isinstance(said, Mapping | None):
                raise InputError(
                    f"kinds must be a dict such as {{'zip': 'category'}}, got {said!r}."
                )
        frame = read_frame(table, "table")
        if len(frame) < 2:
            raise InputError(f"A fit needs at least 2 rows, but the table has {len(frame)}.")
        schema = infer_schema(frame, {**(self.kinds or {}), **(kinds or {})})
        cells, _ = schema.encode(frame, sees_missing=True)
        network = TableNetwork(schema, Rules.of(schema.columns, cells.values[..., SYMBOL]), hidden)
        plan = self.plan(*default_training(len(frame), network))
        network.weights = network.initial_weights(np.random.default_rng([plan.seed, 0]))
        network.validation_share = share
        data = TableData.split(frame[schema.names].copy(), cells, share, plan.seed)
        return self.start(network, plan, data, progress=progress, live=live)

    def training_data(self, data: Data) -> TableData:
        network = self.fitted.model
        frame = network.schema.matched(data, "data")
        if absent := [name for name in network.schema.names if name not in frame]:
            raise InputError(f"data lacks the columns {absent}.")
        cells, unreadable = network.schema.encode(frame, sees_missing=True)
        for fault in unreadable:
            raise fault.error("data", " To learn new categories, call fit.")
        if not len(frame):
            raise InputError("data has no rows.")
        kept = frame[network.schema.names].copy()
        return TableData.split(kept, cells, network.validation_share, self.fitted.plan.seed)

    def task(self, fit: Fit[TableNetwork]) -> Task:
        training, held = fit.data.training, fit.data.validation
        return Task(HiddenCells(training), Rows(training), [Validation(held)] if len(held) else [])

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        return [kernel(HIDDEN, "train", True), kernel(HIDDEN, "query", False)]

    # Queries

    def sample(
        self, n: int = 1, *, given: Mapping[Any, object] | None = None, seed: Seed = None
    ) -> Frame:
        """`n` new rows, as a DataFrame with the types, ranges and rounding of the source.

        Args:
            n: The number of rows.
            given: Values by column name, which every row then has. The other cells are drawn
                from their distribution given those. None stands for a missing cell.
            seed: Fixes the draws.
        """
        import pandas

        network, rng = self.fitted.model, generator(seed)
        schema = network.schema
        n = check_int("n", n, 0, _MAX_DRAWN_CELLS // len(schema.columns))
        given = dict(given) if isinstance(given, pandas.Series) else {} if given is None else given
        if not isinstance(given, Mapping):
            raise InputError(
                "given must be a dict of values by column name. To condition each row on its own "
                f"values, pass a table of them to impute. Got a {type(given).__name__}."
            )
        fixed, row = _queries.given_row(network, given)
        sizes = [rows.stop - rows.start for rows in row_chunks(n, row.size)] or [0]
        parts = [_queries.completed(network, row.repeat(size, 0), True, rng) for size in sizes]
        draws = pandas.concat(map(schema.decode, parts), ignore_index=True)
        for name, cell in fixed.items():
            draws[name] = cell.repeat(n).reset_index(drop=True)
        return draws

    def log_prob(self, table: Data, *, given: Data = None, unseen: str = "raise") -> Floats:
        """The log probability of the cells that each row has, of shape (n,).

        It is a probability in categories, point masses, whole numbers and dates, and a density in
        real numbers. A missing cell, or a column that `table` lacks, is left out.

        Args:
            table: The rows.
            given: The names of columns to condition on. Their own probability is left out.
            unseen: For a category that the fit never saw, "raise" or treat it as "missing".
        """
        network = self.fitted.model
        places = [
            network.schema.index(n, "given") for n in ([] if given is None else as_list(given))
        ]
        if isinstance(given, Mapping):
            raise InputError("Here given lists names of columns. Put their values in the table.")
        return _queries.log_probs(network, self._read(table, unseen)[1], places)

    def score(self, table: Data, y: Data = None) -> float:
        """The mean of `log_prob`, with unseen categories as missing. Higher is better."""
        log_probs = self.log_prob(table, unseen="missing")
        if not len(log_probs):
            raise InputError("A score needs at least one row.")
        return float(log_probs.mean())

    def impute(
        self, table: Data, *, method: str = "draw", seed: Seed = None, unseen: str = "raise"
    ) -> Frame:
        """A copy of the table with its missing cells filled in, given the rest of each row.

        Args:
            table: The rows. Modelled columns that it lacks are added.
            method: "draw" takes the cells of a row at random, which keeps the columns' spread.
                "mean" and "median" give best guesses, with the likeliest of a column's categories.
            seed: Fixes the draws.
            unseen: As for `log_prob`. A cell with an unseen category is never changed.
        """
        network, rng = self.fitted.model, generator(seed)
        check_choice("method", method, ("draw", "mean", "median"))
        frame, cells = self._read(table, unseen)
        unknown = cells.values[..., SYMBOL] == UNKNOWN
        rows = unknown.any(axis=1)
        if method == "draw":
            drawn = _queries.completed(network, cells.values[rows], False, rng)
            own = [drawn[unknown[rows, i], i] for i in range(unknown.shape[1])]
            guesses = {
                i: column.decode(own[i][:, SYMBOL].astype(np.intp), own[i][:, SCORE].astype(float))
                for i, column in enumerate(network.schema.columns)
            }
        else:
            guesses = _queries.best_guesses(network, cells.values[rows], method)
        filled = frame.copy()
        for i, name in enumerate(network.schema.names):
            if i in guesses and (len(guesses[i]) or name not in frame):
                values = _filled(
                    frame.get(name), guesses[i].set_axis(np.flatnonzero(unknown[:, i]))
                )
                filled[name] = values.set_axis(frame.index)
        return filled

    def predict(
        self,
        table: Data,
        column: Hashable,
        *,
        quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
        unseen: str = "raise",
    ) -> Frame:
        """The distribution of one column, given the other cells that each row has.

        For a category, the DataFrame has the probability of each value. For numbers and dates it
        has the "mean", and quantiles with names such as "5%". It has the index of `table`.

        Args:
            table: The rows. Their own cells in `column`, if any, are not looked at.
            column: The name of the column.
            quantiles: Levels between 0 and 1.
            unseen: As for `log_prob`.
        """
        import pandas

        network = self.fitted.model
        index = network.schema.index(column, "predict")
        target = network.schema.columns[index]
        levels = [check_float("A quantile", level, below=1) for level in as_list(quantiles)]
        frame, cells = self._read(table, unseen, without=[target.name])
        if isinstance(target, Categories):
            shares = _queries.probabilities(network, cells.values, index)
            return pandas.DataFrame(
                shares, frame.index, pandas.Index(target.labels, tupleize_cols=False)
            )
        assert isinstance(target, Numbers)
        figures = _queries.mean_and_quantiles(network, cells.values, index, levels)
        names = ["mean", *(f"{100 * level:g}%" for level in levels)]
        parts = dict(zip(names, map(target.units.to_values, figures.T), strict=True))
        return pandas.DataFrame(parts).set_axis(frame.index)

    def _read(
        self, table: Data, unseen: str, without: Sequence[Hashable] = ()
    ) -> tuple[Frame, Cells]:
        schema = self.fitted.model.schema
        check_choice("unseen", unseen, ("raise", "missing"))
        frame = schema.matched(table, "table")
        cells, unreadable = schema.encode(frame.drop(columns=list(without), errors="ignore"))
        for fault in unreadable:
            if unseen == "raise" or not isinstance(fault.column, Categories):
                raise fault.error(
                    "table", ' To treat such cells as missing, pass unseen="missing".'
                )
        return frame, cells

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The names of the modelled columns."""
        return tuple(self.fitted.model.schema.names)

    @property
    def point_masses(self) -> dict[Hashable, list[object]]:
        """For each column of numbers that has any, the values that repeat far more often than
        their neighbours. Draws return them exactly."""
        return {
            column.name: column.units.to_cells(column.masses).tolist()
            for column in self.fitted.model.schema.columns
            if isinstance(column, Numbers) and column.tents and len(column.masses)
        }

    # Reports and pictures

    def evaluate(self, test: Data, *, train: Data = None, seed: Seed = 0) -> Report:
        """How like the rows of `test` the draws are, beside independent columns and real rows.

        Args:
            test: Rows kept out of `fit`.
            train: The training rows, for a loaded model. Without them, copying is not checked.
            seed: Fixes the draws that the figures come from.
        """
        from tsnn_lab.recipes.table._evaluate import evaluate

        seen = self.fitted.data if train is None else self.training_data(train)
        return evaluate(self.fitted.model, test, seen and seen.frame, generator(seed))

    def plot(
        self,
        data: Data = None,
        *,
        columns: Data = None,
        given: Mapping[Any, object] | None = None,
        pairs: bool = False,
        seed: Seed = 0,
    ) -> "Figure":
        """The draws over the data, with a panel for each column. Returns the Figure.

        Args:
            data: The rows to compare with. By default they are the training rows.
            columns: Those to show. By default they are the first 24, or with `pairs` the first 5.
            given: As for `sample`. The data are then those rows that have these values.
            pairs: Whether to show each pair of columns too: the data below the diagonal, and the
                draws above it.
            seed: Fixes the draws.
        """
        from tsnn_lab.recipes.table._picture import draw

        return draw(self, data, columns, given, pairs, seed)

    def view(self) -> "View[TableFlow]":
        from tsnn_lab.recipes.table._view import TableView

        return TableView(self)

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))


def _filled(cells: Frame, guesses: Frame) -> Frame:
    """A column, or None, with the guesses in its missing cells. Their index is the row numbers."""
    import pandas

    if cells is None or cells.isna().all():
        return guesses
    cells = cells.reset_index(drop=True)
    guesses = guesses[cells.isna().to_numpy()[guesses.index]].dropna()
    if isinstance(cells.dtype, pandas.CategoricalDtype):
        cells = cells.cat.add_categories(
            [x for x in guesses.unique() if x not in cells.cat.categories]
        )
    try:
        cells.iloc[guesses.index] = guesses.astype(object).astype(cells.dtype).array
    except (TypeError, ValueError):  # such as fractions for a column that came as integers
        cells = cells.astype(object)
        cells.iloc[guesses.index] = guesses.astype(object).array
        return cells.infer_objects()
    return cells
