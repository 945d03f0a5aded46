"""The commands that look after an installation: its devices, its kernel cache and its course."""

import argparse
import importlib.util
import os
import shlex
import signal
import sys
from pathlib import Path

from tsnn_lab.base import FileKind, InputError, make_folder, resource_folder, save_file
from tsnn_lab.cli import _options
from tsnn_lab.runtime import cache_folder, devices, own_files


def _devices(options: argparse.Namespace) -> int:
    found = devices()
    print(found)
    return 0 if any(info.available for info in found) else 1


DEVICES = _options.Command(
    "devices", "List the devices that work, and why the others do not.", _devices
)


def _cache_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "clear"),
        default="show",
        help="show its folder and size (default), or remove its own files and no others",
    )


def _cache(options: argparse.Namespace) -> None:
    files = own_files()
    kernels = sum(path.suffix == ".json" for path in files)
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    content = f"{kernels:,} kernel{'s' * (kernels != 1)}, {megabytes:.1f} MB"
    if options.action == "clear":
        for path in files:
            path.unlink(missing_ok=True)
        content = f"removed {content}"
    print(f"{cache_folder()}: {content}")


CACHE = _options.Command(
    "cache",
    "Show or clear the cache of compiled kernels.",
    _cache,
    _cache_arguments,
    ("cache", "cache clear"),
)


def _notebooks_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=_options.path,
        default="tsnn-lab-notebooks",
        metavar="FOLDER",
        help="where they go (default: %(default)s); a file that is there already is kept",
    )
    parser.add_argument("--no-open", action="store_true", help="only copy them")


def _notebooks(options: argparse.Namespace) -> None:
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


NOTEBOOKS = _options.Command(
    "notebooks",
    "Copy the tutorial notebooks to a folder, and open them in JupyterLab.",
    _notebooks,
    _notebooks_arguments,
    ("notebooks", "notebooks ~/course --no-open"),
)
