"""Show or clear the cache of compiled kernels."""

import argparse

from tsnn_lab.runtime._cache import cache_folder, own_files

EXAMPLES = ("cache", "cache clear")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "clear"),
        default="show",
        help="show its folder and size (default), or remove its own files and no others",
    )


def run(options: argparse.Namespace) -> None:
    files = own_files()
    kernels = sum(path.suffix == ".json" for path in files)
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    content = f"{kernels:,} kernel{'s' * (kernels != 1)}, {megabytes:.1f} MB"
    if options.action == "clear":
        for path in files:
            path.unlink(missing_ok=True)
        content = f"removed {content}"
    print(f"{cache_folder()}: {content}")
