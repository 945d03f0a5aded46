"""Parses the command line, runs one command, and turns its end into an exit status."""

import argparse
import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

from tsnn_lab import __version__
from tsnn_lab.base import DeviceError, InputError, ShaderError, silence
from tsnn_lab.cli import _fit, _sample, _setup, _tables, _textures
from tsnn_lab.cli._messages import PROGRAM, plain_warnings, show_error

_COMMANDS = (
    _fit.COMMAND,
    _tables.FIT,
    _sample.COMMAND,
    _tables.IMPUTE,
    _tables.PREDICT,
    _textures.COMPRESS,
    _textures.DECOMPRESS,
    _setup.DEVICES,
    _setup.DOCTOR,
    _setup.CACHE,
    _setup.NOTEBOOKS,
)
_CLOSED_PIPE = 141


def build_parser() -> argparse.ArgumentParser:
    # No abbreviations: a new flag would break the scripts that use them.
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Neural sampling, density estimation and texture compression.",
        epilog=f"'{PROGRAM} COMMAND --help' gives a command's options, with examples.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in _COMMANDS:
        examples = "".join(f"\n  {PROGRAM} {example}" for example in command.examples)
        options = commands.add_parser(
            command.name,
            help=command.summary,
            description=command.summary,
            epilog=examples and f"examples:{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(options)
        options.set_defaults(run=command.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    try:
        options = parser.parse_args(arguments)
        if "run" not in options:
            parser.print_help(sys.stderr)
            return 2
        with plain_warnings(), silence(getattr(options, "quiet", False)), _stopped_by_signals():
            status: int | None = options.run(options)
            sys.stdout.flush()
        return status or 0
    except (InputError, DeviceError, ShaderError) as error:
        show_error(str(error))
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except OSError as error:
        show_error(f"{error.strerror or error}.", about=error.filename)
    except MemoryError:
        show_error("Out of memory.")
    except _Stopped as stop:
        print(f"{PROGRAM}: interrupted", file=sys.stderr)
        return 128 + int(stop.args[0])
    return 1


class _Stopped(BaseException):
    """Carries the signal's number to the exit status."""


@contextlib.contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """Unwind at Ctrl-C or SIGTERM, which ends the compilers and removes partial files."""

    def stop(number: int, _: object) -> None:
        raise _Stopped(number)

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
