"""Draw samples from a saved flow, importance sampler or other density."""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from tsnn_lab.base import Data, FileKind, Frame, InputError, save_file
from tsnn_lab.cli import _options, _outputs, _tables
from tsnn_lab.cli._fit import default_names
from tsnn_lab.data import (
    ContextColumns,
    Names,
    frame_names,
    open_table,
    position,
    raise_problems,
    require_finite,
    take,
)
from tsnn_lab.recipes import Recipe, load
from tsnn_lab.recipes.table import TableFlow

EXAMPLES = (
    "sample posterior.tsnn -n 100000 -o draws.npy --seed 0",
    "sample wind.tsnn --context month=July | head",
    "sample wind.tsnn --context-table days.csv -n 50 -o forecast.csv",
    "sample census.tsnn --given sex=Female age=40 -o people.parquet",
)
_DRAWS = FileKind("table of draws")
_DEFAULT_ROWS = 1000
_CHUNK_ROWS = 1 << 16
"""Changing it changes what a seed draws."""

Chunks = Iterator[tuple[Frame, Frame]]
"""Two DataFrames: the context of each draw, and the draws."""


class _Sampler(Protocol):
    sample: Callable[..., Data]
    sample_and_log_prob: Callable[..., tuple[Data, Data]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    parser.usage = "%(prog)s MODEL [-n N] [-o FILE] [options]"
    add("model", type=path, metavar="MODEL", help="a .tsnn file")
    add(
        "-n",
        "--count",
        type=_options.whole_number(1, 10**12),
        metavar="N",
        help=f"the draws for each context (default: {_DEFAULT_ROWS}, or 1 with --context-table)",
    )
    add(
        "-o",
        "--output",
        type=path,
        metavar="FILE",
        help=".csv or .npy, or for fit-table's models .csv or .parquet (default: CSV on stdout)",
    )
    given = parser.add_mutually_exclusive_group().add_argument
    given(
        "--context",
        "--given",
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
        help="one context for a conditional model, or any cells for a model from fit-table",
    )
    given("--context-table", type=path, metavar="TABLE", help="a context in each row")
    add("--log-prob", action="store_true", help="add each draw's log density as a last column")
    add(
        "--seed",
        type=_options.whole_number(0),
        metavar="N",
        help="fixes the draws (default: new ones each time)",
    )
    _options.add_force(parser)
    _options.add_device(parser)
    _options.add_trust_code(parser)


def run(options: argparse.Namespace) -> None:
    output = None if str(options.output) == "-" else options.output
    inputs = [options.model, options.context_table]
    model = load(options.model, device=options.device, trust_code=options.trust_code)
    if isinstance(model, TableFlow):
        return _tables.sample(model, options.count or _DEFAULT_ROWS, output, options)
    _outputs.check_file(output, _DRAWS, (".csv", ".npy"), inputs, options.force)
    # What a model can do decides, so that a user's own recipe is served too.
    if not hasattr(model, "sample_and_log_prob"):
        raise InputError(
            f"{options.model} holds a {type(model).__name__}, which has no samples to draw."
        )
    schema = getattr(model.fitted.model if isinstance(model, Recipe) else model, "schema", None)
    contexts = _read_contexts(schema.context if schema else ContextColumns(), options)
    each = options.count or (1 if options.context_table else _DEFAULT_ROWS)
    chunks = _draw(model, schema and schema.names, contexts, each, options)
    is_npy = output is not None and output.suffix.lower() == ".npy"
    parts = _as_npy(chunks, len(contexts) * each) if is_npy else _as_csv(chunks)
    if output is None:
        sys.stdout.buffer.writelines(parts)
    else:
        save_file(output, parts, _DRAWS, options.force)


def _read_contexts(columns: ContextColumns, options: argparse.Namespace) -> Frame:
    """As a DataFrame, checked whole. A model without a context has one row of no columns."""
    import pandas

    names = list(columns.names or default_names(len(columns.categories), "c"))
    given = options.context or options.context_table
    if not names:
        if given:
            raise InputError(f"{options.model} was fitted without a context, so it takes none.")
        return pandas.DataFrame(index=[0])
    if options.context_table:
        contexts: Frame = open_table(options.context_table)
        if columns.names and frame_names(contexts):
            contexts = take(contexts, names, "The model's context")
        raise_problems(contexts)
    else:
        contexts = pandas.DataFrame([_parse_context(options.context or [], names, columns)])
    features, _ = columns.encode(contexts)
    require_finite(features, "context")
    return contexts.set_axis(names, axis=1)


def _parse_context(
    words: list[str], names: list[str], columns: ContextColumns
) -> dict[str, str | float]:
    texts = {}
    for word in words:
        # Both a name and a category may hold an equals sign.
        known = [name for name in names if word.startswith(f"{name}=")]
        if "=" not in word:
            raise InputError(f"--context takes NAME=VALUE, for the names {names}; got {word!r}.")
        name = max(known, key=len, default=word.partition("=")[0])
        position(name, tuple(names), len(names), "--context")
        if name in texts:
            raise InputError(f"--context gives {name!r} twice. For several, use --context-table.")
        texts[name] = word[len(name) + 1 :]
    if absent := [name for name in names if name not in texts]:
        wanted = " ".join(f"{name}=VALUE" for name in absent)
        raise InputError(f"The model is conditional. It needs --context {wanted}.")
    values: dict[str, str | float] = {}
    for name, categories in zip(names, columns.categories, strict=True):
        try:
            values[name] = texts[name] if categories else float(texts[name])
        except ValueError:
            raise InputError(f"The context {name!r} is a number, got {texts[name]!r}.") from None
    return values


def _draw(
    model: _Sampler, names: Names, contexts: Frame, each: int, options: argparse.Namespace
) -> Chunks:
    """In chunks, so that memory does not grow with the count and a reader can stop early."""
    import pandas

    rng, total = np.random.default_rng(options.seed), len(contexts) * each
    for start in range(0, total, _CHUNK_ROWS):
        owners = np.arange(start, min(start + _CHUNK_ROWS, total)) // each
        given = contexts.iloc[owners].reset_index(drop=True)
        which = (None, given) if given.size else (len(given),)
        if options.log_prob:
            draws, log_probs = model.sample_and_log_prob(*which, seed=rng)
        else:
            draws = model.sample(*which, seed=rng)
        rows = pandas.DataFrame(draws)
        rows.columns = frame_names(rows) or names or default_names(rows.shape[1])
        if options.log_prob:
            name = "log_prob"
            while name in (*rows, *given):
                name += "_"
            rows[name] = log_probs
        yield given, rows


def _as_csv(chunks: Chunks) -> Iterator[bytes]:
    import pandas

    for i, parts in enumerate(chunks):
        table = pandas.concat(parts, axis=1)
        yield table.to_csv(header=not i, index=False, lineterminator="\n").encode()


def _as_npy(chunks: Chunks, count: int) -> Iterator[bytes]:
    for i, (_, rows) in enumerate(chunks):
        if not i:
            description = {"descr": "<f8", "fortran_order": False, "shape": (count, rows.shape[1])}
            np.lib.format.write_array_header_1_0(header := io.BytesIO(), description)
            yield header.getvalue()
        yield rows.to_numpy("<f8").tobytes()


COMMAND = _options.Command("sample", __doc__, run, add_arguments, EXAMPLES)
