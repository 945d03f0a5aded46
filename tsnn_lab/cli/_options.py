"""What a command is, the flags that several share, and the types of their values."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tsnn_lab.base import MAX_STEPS, as_path
from tsnn_lab.runtime import KINDS


class Command(NamedTuple):
    name: str
    summary: str
    run: Callable[[argparse.Namespace], int | None]
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None
    examples: tuple[str, ...] = ()


def path(text: str) -> Path:
    if not text:  # such as an unset shell variable, which would mean the current folder
        raise argparse.ArgumentTypeError("expected a path, got nothing")
    try:
        return as_path(text)
    except RuntimeError:  # it starts with a ~ that names no user
        return Path(text)


def whole_number(low: int, high: float = math.inf) -> Callable[[str], int]:
    """As in Python, 1e6 counts."""

    def parse(text: str) -> int:
        number = int(text) if text.isdecimal() else _number(text)
        if low <= number <= high and number % 1 == 0:
            return int(number)
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise argparse.ArgumentTypeError(f"expected a whole number {limits}, got {text!r}")

    return parse


def positive_number(text: str) -> float:
    if 0 < (number := _number(text)) < math.inf:
        return number
    raise argparse.ArgumentTypeError(f"expected a number above 0, got {text!r}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--steps",
        type=whole_number(1, MAX_STEPS),
        metavar="N",
        help="the length of training (default: chosen from the data)",
    )
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="fixes training (default: 0)"
    )
    add_device(parser)
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="show only results, warnings and errors"
    )
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--force", action="store_true", help="replace files that are not an earlier output"
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=("auto", *KINDS),
        default="auto",
        metavar="KIND",
        help=f"{', '.join(KINDS)}, or auto for the fastest that works (default)",
    )


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="load a model that holds Slang source, which runs with your privileges",
    )
