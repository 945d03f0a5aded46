"""What a command says beside its result. All of it goes to standard error."""

import argparse
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

PROGRAM = "tsnn-lab"

# The library gives its advice in Python's terms. Whole phrases are matched, so that a column's name
# or a path is never rewritten.
_PHRASES = {
    r'Pass missing="drop" to': "Pass --missing drop to",
    r"columns with columns=\[\.\.\.\] to": "columns with --columns to",
    r"pass it as context= instead\.$": "pass it as --context instead.",
    r"pass trust_code=True\.$": "pass --trust-code.",
    r"with overwrite=True\.$": "with --force.",
    r"so give size=\(width, height\)\.$": "so give a size, such as --size 512.",
    r"Fit it with mips=True\.$": "Compress it with --mips.",
    r"tsnn_lab\.devices\(\) lists the others\.$": f"'{PROGRAM} devices' lists the others.",
    r" Pass a dict of sources by name\.$": " Rename one, or compress them one at a time.",
    r"two finite bounds, such as \(0, 360\)\.$": "two finite bounds: --bounds NAME=0:360.",
    r"If they are logs, pass np\.exp.*$": "If they are logs, exponentiate them first.",
    r"Load it with pandas\..*$": "Save it as CSV or Parquet.",
    r", or (give|choose it with) read_table.*$": ".",
    r"Say which line holds the names with .*$": "Give the columns names that are not numbers.",
    r'pass unseen="missing"\.$': "pass --unseen missing.",
    r"kinds=\{['\"]?(.*?)['\"]?: '(\w+)'\}\.$": r"--kinds '\1=\2'.",
    r"^table (?=has |must )": "The table ",
    r"^(given|kinds) (?=has |is |calls )": r"--\1 ",
    r"^bits_per_texel=(\S+) is out": r"--bits-per-texel \1 is out",
    r"^x (?=has |must )": "The table ",
    r"^test (?=has |lacks |must )": "The test table ",
    r"^(context|weights) has ": r"The \1 column has ",
    r"^context (?=lacks |must )": "The context table ",
    r" of x (?=has [\d,]+ values outside|holds \w+, not numbers)": " ",
    r" of test (?=has [\d,]+ values outside|holds \w+, not numbers)": " of the test table ",
}


def _show(kind: str, message: str, prefix: str = "") -> None:
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    print(f"{PROGRAM}: {kind}: {prefix}{message}", file=sys.stderr)


def show_error(message: str, about: object = None) -> None:
    _show("error", message, f"{about}: " if about else "")


def show_status(options: argparse.Namespace, message: str) -> None:
    if not options.quiet:
        print(message, file=sys.stderr)


def shows_progress(options: argparse.Namespace) -> bool:
    """A bar would fill a log with its redrawings."""
    return not options.quiet and sys.stderr.isatty()


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning once, without Python's file and line."""
    seen = set[str]()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            _show("warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield
