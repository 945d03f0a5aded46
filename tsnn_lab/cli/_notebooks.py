"""Copy the tutorial notebooks to a folder, and open them in JupyterLab."""

import argparse
import importlib.util
import os
import shlex
import signal
import sys
from pathlib import Path

from tsnn_lab.base._errors import InputError
from tsnn_lab.base._files import FileKind, make_folder, save_file
from tsnn_lab.base._resources import resource_folder
from tsnn_lab.cli import _options

EXAMPLES = ("notebooks", "notebooks ~/course --no-open")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=_options.path,
        default="tsnn-lab-notebooks",
        metavar="FOLDER",
        help="where they go (default: %(default)s); a file that is there already is kept",
    )
    parser.add_argument("--no-open", action="store_true", help="only copy them")


def run(options: argparse.Namespace) -> None:
    _copy(options.folder)
    if options.no_open:
        return
    if importlib.util.find_spec("jupyterlab") is None:
        raise InputError(
            "JupyterLab is not installed. Open the folder in another editor, or install it: "
            f"{shlex.quote(sys.executable)} -m pip install jupyterlab ipywidgets"
        )
    from jupyterlab.labapp import LabApp

    # The server shuts its kernels down at a KeyboardInterrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    LabApp.launch_instance(argv=[str(options.folder.absolute())])


def _copy(folder: Path) -> None:
    course = resource_folder("notebooks")
    make_folder(folder)
    copied, kept = 0, []
    for source in sorted([*course.glob("*.ipynb"), *course.glob("*.md")]):
        target, content = folder / source.name, source.read_bytes()
        if not os.path.lexists(target):
            save_file(target, [content], FileKind("notebook"))
            copied += 1
        elif not target.is_file() or target.read_bytes() != content:
            kept.append(target.name)
    print(f"Copied {copied} file{'s' * (copied != 1)} to {folder}.", flush=True)
    if kept:
        print(f"Kept your own {', '.join(kept)}. Rename one to get a fresh copy.", flush=True)
