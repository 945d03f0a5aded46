"""The commands that look after an installation: its devices, its kernel cache and its course."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import shlex
import signal
import sys
from pathlib import Path

from tsnn_lab.base import VERSION, FileKind, InputError, make_folder, resource_folder, save_file
from tsnn_lab.cli import _options
from tsnn_lab.runtime import cache_folder, devices, own_files, try_devices

_PACKAGES = (
    *("slangpy", "ziglang", "cuda-bindings", "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"),
    *("numpy", "scipy", "pandas", "matplotlib", "ipywidgets", "ipykernel", "jupyterlab"),
)


def _devices(options: argparse.Namespace) -> int:
    found = devices()
    print(found)
    return 0 if any(info.available for info in found) else 1


DEVICES = _options.Command(
    "devices", "List the devices that work, and why the others do not.", _devices
)


def _doctor(options: argparse.Namespace) -> int:
    print(f"tsnn-lab {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    print(", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed))
    print(f"Kernel cache: {cache_folder()}")
    for name in sorted(name for name in os.environ if name.startswith("TSNN_LAB_")):
        print(f"{name}={os.environ[name]}")
    any_works = False
    for kind, works, details in try_devices():
        print(f"{kind}: {'works' if works else 'does not work'}. {details}", flush=True)
        any_works |= works
    return 0 if any_works else 1


DOCTOR = _options.Command(
    "doctor", "Try every device again, and print what a bug report needs.", _doctor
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
            with contextlib.suppress(PermissionError):  # Windows keeps a file that is in use
                path.unlink(missing_ok=True)
        kept = sum(path.exists() for path in files)
        content = f"removed {content}" + f", but for {kept:,} files that are in use" * bool(kept)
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
