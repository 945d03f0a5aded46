"""Fit a density to a table."""

import argparse
import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tsnn_lab.base import Frame, InputError, Record, TrainingWarning
from tsnn_lab.cli import _options, _outputs
from tsnn_lab.cli._messages import show_status, shows_progress
from tsnn_lab.data import frame_names, held_back, open_table, position, read, read_for_fit
from tsnn_lab.recipes.flow import SplineFlow
from tsnn_lab.runtime import get_device

EXAMPLES = (
    "fit chain.csv -o posterior.tsnn --weights weight --report --plot corner.png",
    "fit output_1.csv output_2.csv output_3.csv output_4.csv -o stan.tsnn",
    "fit weather.csv -o wind.tsnn --columns speed angle --context month \\\n"
    "      --bounds speed=0: angle=0:360 --periodic angle",
)
_TEST_SHARE = 0.2
_MIN_TEST_ROWS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    parser.usage = "%(prog)s TABLE... [-o MODEL] [--plot FILE] [--report] [options]"
    add(
        "tables",
        nargs="+",
        type=path,
        metavar="TABLE",
        help="CSV or other text, .xlsx, .parquet, .feather, .npy or .npz; several, such as the "
        "chains of one posterior, are fitted together",
    )
    add("-o", "--output", type=path, metavar="MODEL", help="save the model in this .tsnn file")
    add("--plot", type=path, metavar="FILE", help="draw it in this .png, .jpg, .svg or .pdf file")
    add(
        "--report",
        action="store_true",
        help="keep a fifth of the rows out of training, and print how good the fit is on them",
    )
    add("--test", type=path, metavar="TABLE", help="print the report on these rows instead")
    _options.add_training(parser)

    add = parser.add_argument_group("columns, by name or by number from 0").add_argument
    several: Record = {"nargs": "+", "action": "extend"}
    for flag, meaning in {
        "--columns": "those to model (default: the numeric ones that no other option takes)",
        "--context": "those to condition on; text is categorical",
        "--periodic": "those that wrap around at their two bounds",
    }.items():
        add(flag, **several, metavar="NAME", help=meaning)
    add(
        "--bounds",
        **several,
        type=_bound,
        metavar="NAME=LOW:HIGH",
        help="where the density ends; leave out an open side, as in mass=0:",
    )
    add("--weights", metavar="NAME", help="the one that holds each row's weight")
    add(
        "--missing",
        choices=("raise", "drop"),
        default="raise",
        help="stop at an empty, NaN or infinite cell (default), or drop its row",
    )


def _bound(text: str) -> tuple[str, tuple[float, float]]:
    name, equals, interval = text.rpartition("=")
    try:
        low, high = interval.split(":")
        pair = float(low or -math.inf), float(high or math.inf)
        if equals and pair[0] < pair[1]:
            return name, pair
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected NAME=LOW:HIGH with LOW below HIGH, such as angle=0:360 or mass=0:, got {text!r}"
    )


def run(options: argparse.Namespace) -> None:
    if not (options.output or options.plot or options.report or options.test):
        raise InputError("The fit would be lost. Give -o MODEL.tsnn, --plot FILE or --report.")
    _outputs.check_model_and_plot(options, [*options.tables, options.test])
    device = get_device(options.device)
    table = read_named_table(options.tables)
    test = read_named_table([options.test]) if options.test else None
    settings, roles = _resolve(table, test, options)
    flow = SplineFlow(**settings, steps=options.steps, seed=options.seed, device=options.device)
    if options.report and test is None:
        whole, (table, test) = table, _hold_back(table, roles, options.seed)
        with warnings.catch_warnings(action="ignore"):  # the fit gives them
            flow.prepare(whole, **roles, missing=options.missing)  # finds faults in held rows too

    names = ", ".join(roles["columns"])
    show_status(options, f"Fitting {names} to {len(table):,} rows, on {device.kind} ...")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dropped ")  # said already, of the whole table
        flow.fit(table, **roles, missing=options.missing, progress=shows_progress(options))
        show_status(options, f"Took {flow.history.steps:,} steps in {flow.history.seconds:.1f} s.")
        if options.output:
            flow.save(options.output, overwrite=options.force)
            show_status(options, f"The model is in {options.output}.")
        if options.plot:
            _outputs.save_plot(flow.plot, options.plot, options.force)
            show_status(options, f"The picture is in {options.plot}.")
        if test is not None:
            warnings.simplefilter("ignore", TrainingWarning)  # the report holds them
            print(flow.evaluate(test, weights=roles["weights"], missing=options.missing))


def _resolve(table: Frame, test: Frame, options: argparse.Namespace) -> tuple[Record, Record]:
    """The flow's settings, and the arguments of `fit` that name columns.

    Both tables are read whole, so that a fault is found before training, and by its own row.
    """
    names = list(table.columns)
    columns = find_columns(options.columns, names, "--columns")
    context = find_columns(options.context, names, "--context")
    weights = None if options.weights is None else find_column(options.weights, names, "--weights")
    bounds = {find_column(name, names, "--bounds"): pair for name, pair in options.bounds or ()}
    periodic = find_columns(options.periodic, names, "--periodic")

    schema, _ = read_for_fit(table, columns, context, weights, None, options.missing)
    columns = list(schema.names or ())
    for name in [*bounds, *(periodic or ())]:
        if name not in columns:
            raise InputError(f"{name!r} is not modelled, so it takes no --bounds or --periodic.")
    if test is not None:
        rows = len(read(schema, test, "test", None, weights, None, options.missing))
        if rows < _MIN_TEST_ROWS:
            raise InputError(f"A report needs {_MIN_TEST_ROWS} rows; {options.test} has {rows}.")
    settings = {"bounds": bounds or None, "periodic": periodic}
    return settings, {"columns": columns, "context": context, "weights": weights}


def _hold_back(table: Frame, roles: Record, seed: int) -> tuple[Frame, Frame]:
    """Training and test rows. As for validation, a Markov chain is cut into blocks."""
    context, weights = roles["context"] or [], roles["weights"]
    used = table[[*roles["columns"], *context, *([] if weights is None else [weights])]]
    usable = used.replace([np.inf, -np.inf], np.nan).notna().all(axis=1)
    table = table[usable if weights is None else usable & (table[weights] > 0)]
    ranks = table[roles["columns"]].rank().to_numpy(np.float32)  # float32 could merge the values
    held = held_back(ranks, _TEST_SHARE, True, np.random.default_rng(seed))
    for _, category in table[context].select_dtypes(exclude="number").items():
        held = held & category.isin(category[~held]).to_numpy()
    if held.sum() < _MIN_TEST_ROWS:
        raise InputError(
            f"{len(table)} rows are too few for --report, which needs {_MIN_TEST_ROWS} in a fifth "
            "of them."
        )
    return table[~held], table[held]


def default_names(count: int, letter: str = "x") -> list[str]:
    return [f"{letter}{i}" for i in range(count)]


def read_named_table(paths: Sequence[Path]) -> Frame:
    """The columns of a file that has no header are x0, x1 and so on."""
    table: Frame = open_table(paths)
    if frame_names(table) is None:
        table.columns = names = default_names(table.shape[1])
        problems = table.attrs.get("problems", {})
        table.attrs["problems"] = {names[i]: problem for i, problem in problems.items()}
    return table


def find_column(word: str, names: Sequence[str], flag: str) -> str:
    """A name, or failing that a number from 0."""
    key = int(word) if word not in names and word.isdecimal() else word
    return names[position(key, tuple(names), len(names), flag)]


def find_columns(words: Sequence[str] | None, names: Sequence[str], flag: str) -> list[str] | None:
    """Commas separate too, but in a word that is a column's whole name."""
    if words is None:
        return None
    parts = [part for word in words for part in ([word] if word in names else word.split(","))]
    return list(dict.fromkeys(find_column(part, names, flag) for part in parts))


COMMAND = _options.Command("fit", __doc__, run, add_arguments, EXAMPLES)
