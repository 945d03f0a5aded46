"""The commands for tables of any kind: fit one, fill in its missing cells, and predict a column."""

import argparse
import io
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tsnn_lab.base import FileKind, Frame, InputError, TrainingWarning, save_file
from tsnn_lab.cli import _options, _outputs
from tsnn_lab.cli._fit import find_column, read_named_table
from tsnn_lab.cli._messages import show_status, shows_progress
from tsnn_lab.data import MAX_ROWS
from tsnn_lab.recipes import load
from tsnn_lab.recipes.table import KINDS, MIN_TEST_ROWS, TableFlow, with_own_types
from tsnn_lab.runtime import get_device

_TABLE = FileKind("table")
_SUFFIXES = (".csv", ".parquet")
_TEST_SHARE = 0.2
_CHUNK_ROWS = 1 << 16
"""Changing it changes what a seed draws."""
_FORMULA = r"^(\s*(?:=.|[-+@].*[(|!]))"
"""Text that a spreadsheet would run. An apostrophe before it keeps it text."""


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    parser.usage = "%(prog)s TABLE... [-o MODEL] [--plot FILE] [--report] [options]"
    add("tables", nargs="+", type=path, metavar="TABLE", help="as for fit")
    add("-o", "--output", type=path, metavar="MODEL", help="save the model in this .tsnn file")
    add("--plot", type=path, metavar="FILE", help="draw it in this .png, .jpg, .svg or .pdf file")
    add(
        "--report",
        action="store_true",
        help="keep a fifth of the rows out of training, and print how good the fit is on them",
    )
    add("--test", type=path, metavar="TABLE", help="print the report on these rows instead")
    add(
        "--kinds",
        nargs="+",
        action="extend",
        metavar="NAME=KIND",
        help=f"what a column is: {', '.join(KINDS)} (default: inferred)",
    )
    _options.add_training(parser)


def _fit(options: argparse.Namespace) -> None:
    if not (options.output or options.plot or options.report or options.test):
        raise InputError("The fit would be lost. Give -o MODEL.tsnn, --plot FILE or --report.")
    _outputs.check_model_and_plot(options, [*options.tables, options.test])
    device, table = get_device(options.device), _read(options.tables)
    kinds = _pairs(options.kinds, list(table), "--kinds")
    model = TableFlow(kinds=kinds, steps=options.steps, seed=options.seed, device=options.device)
    test = _read([options.test]) if options.test else None
    if options.report or options.test:
        with warnings.catch_warnings(action="ignore"):  # the fit gives them
            model.prepare(table)  # finds a fault before training, and by its own row
        if test is None:
            table, test = _hold_back(table, options.seed)
        if len(model.log_prob(test, unseen="missing")) < MIN_TEST_ROWS:
            raise InputError(f"A report needs {MIN_TEST_ROWS} test rows, but has {len(test)}.")
    show_status(options, f"Fitting {len(table):,} rows, on {device.kind} ...")
    model.fit(table, progress=shows_progress(options))
    show_status(options, f"Took {model.history.steps:,} steps in {model.history.seconds:.1f} s.")
    if options.output:
        model.save(options.output, overwrite=options.force)
        show_status(options, f"The model is in {options.output}.")
    if options.plot:
        _outputs.save_plot(model.plot, options.plot, options.force)
        show_status(options, f"The picture is in {options.plot}.")
    if test is not None:
        with warnings.catch_warnings(action="ignore", category=TrainingWarning):  # it holds them
            print(model.evaluate(test))


def _read(paths: Sequence[Path]) -> Frame:
    table = read_named_table(paths)
    return with_own_types(table) if "problems" in table.attrs else table


def _hold_back(table: Frame, seed: int) -> tuple[Frame, Frame]:
    order = np.random.default_rng(seed).permutation(len(table))
    test, training = np.split(order, [min(int(_TEST_SHARE * len(table)), MAX_ROWS)])
    return table.iloc[np.sort(training)], table.iloc[np.sort(test)]


def _pairs(words: Sequence[str] | None, names: Sequence[object], flag: str) -> dict[str, str]:
    """Words of the form NAME=VALUE. Both a name and a value may hold an equals sign."""
    pairs, texts = {}, list(map(str, names))
    for word in words or ():
        if "=" not in word:
            raise InputError(f"{flag} takes a name, an equals sign and a value; got {word!r}.")
        known = [name for name in texts if word.startswith(f"{name}=")]
        start = max(known, key=len, default=word.partition("=")[0])
        if (name := find_column(start, texts, flag)) in pairs:
            raise InputError(f"{flag} gives {name!r} twice.")
        pairs[name] = word[len(start) + 1 :]
    return pairs


def sample(model: TableFlow, count: int, output: Path | None, options: argparse.Namespace) -> None:
    """What the sample command does with a TableFlow."""
    if options.context_table:
        raise InputError("To draw the other columns for each row of a table, use impute.")
    _outputs.check_file(output, _TABLE, _SUFFIXES, [options.model], options.force)
    pairs = _pairs(options.context, model.columns, "--given")
    given, rng = (
        {name: text or None for name, text in pairs.items()},
        np.random.default_rng(options.seed),
    )

    def chunks() -> Iterator[Frame]:
        for start in range(0, count, _CHUNK_ROWS):
            rows = model.sample(min(count - start, _CHUNK_ROWS), given=given, seed=rng)
            if options.log_prob:
                name = "log_prob"
                while name in rows:
                    name += "_"
                rows[name] = model.log_prob(rows, given=list(given))
            yield rows

    _write(chunks(), output, options.force)


def _add_query_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    add("model", type=path, metavar="MODEL", help="a .tsnn file from fit-table")
    add("table", type=path, metavar="TABLE", help="rows with some or all of its columns")
    add(
        "-o",
        "--output",
        type=path,
        metavar="FILE",
        help=".csv or .parquet (default: CSV on stdout)",
    )
    add(
        "--unseen",
        choices=("raise", "missing"),
        default="raise",
        help="stop at a category that the fit never saw (default), or treat it as missing",
    )
    _options.add_force(parser)
    _options.add_device(parser)


def _add_impute_arguments(parser: argparse.ArgumentParser) -> None:
    _add_query_arguments(parser)
    parser.add_argument(
        "--method",
        choices=("draw", "mean", "median"),
        default="draw",
        help="draw each cell at random (default), or take a best guess",
    )
    parser.add_argument(
        "--seed",
        type=_options.whole_number(0),
        metavar="N",
        help="fixes the draws (default: new ones each time)",
    )


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    _add_query_arguments(parser)
    parser.add_argument("column", metavar="NAME", help="the column to predict")


def _open(options: argparse.Namespace) -> tuple[TableFlow, Frame, Path | None]:
    output = None if str(options.output) == "-" else options.output
    _outputs.check_file(output, _TABLE, _SUFFIXES, [options.model, options.table], options.force)
    model = load(options.model, device=options.device)
    if not isinstance(model, TableFlow):
        raise InputError(f"{options.model} holds a {type(model).__name__}. Fit one with fit-table.")
    return model, _read([options.table]), output


def _impute(options: argparse.Namespace) -> None:
    model, table, output = _open(options)
    filled = model.impute(table, method=options.method, seed=options.seed, unseen=options.unseen)
    _write([filled], output, options.force)


def _predict(options: argparse.Namespace) -> None:
    model, table, output = _open(options)
    _write([model.predict(table, options.column, unseen=options.unseen)], output, options.force)


def _write(chunks: Iterable[Frame], output: Path | None, force: bool) -> None:
    if output is None:
        sys.stdout.buffer.writelines(_as_csv(chunks))
    else:
        is_csv = output.suffix.lower() == ".csv"
        save_file(output, _as_csv(chunks) if is_csv else _as_parquet(chunks), _TABLE, force)


def _as_csv(chunks: Iterable[Frame]) -> Iterator[bytes]:
    for i, rows in enumerate(chunks):
        has_labels = rows.index.dtype.kind not in "iu"
        table = rows.reset_index(names=[""]) if has_labels else rows.copy()
        for name, cells in table.items():
            if cells.dtype.kind == "O":
                table[name] = cells.astype(object).replace(_FORMULA, r"'\1", regex=True)
        names = table.columns.astype(str).str.replace(_FORMULA, r"'\1", regex=True)
        yield table.to_csv(header=not i and list(names), index=False, lineterminator="\n").encode()


def _as_parquet(chunks: Iterable[Frame]) -> Iterator[bytes]:
    import pandas

    parts = list(chunks)
    table = pandas.concat(parts, ignore_index=len(parts) > 1).rename(columns=str)
    table.attrs = {}
    table.to_parquet(encoded := io.BytesIO())
    yield encoded.getvalue()


FIT = _options.Command(
    "fit-table",
    "Fit a table with categories, dates or missing cells.",
    _fit,
    _add_fit_arguments,
    ("fit-table census.csv -o census.tsnn --kinds zip=category notes=omit --report",),
)
IMPUTE = _options.Command(
    "impute",
    "Fill in the missing cells of a table.",
    _impute,
    _add_impute_arguments,
    ("impute census.tsnn survey.csv -o filled.csv --seed 0",),
)
PREDICT = _options.Command(
    "predict",
    "Predict one column of a table from the others.",
    _predict,
    _add_predict_arguments,
    ("predict census.tsnn survey.csv income -o chances.csv",),
)
