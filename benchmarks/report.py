"""The benchmarks' command line. It prints their rows as Markdown, and collects them as JSON."""

import argparse
import importlib.util
import json
import sys
import time
from pathlib import Path

import numpy as np

import tsnn_lab as tl


def installed(module):
    return importlib.util.find_spec(module) is not None


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def peak_megabytes():
    """The most memory that this process has had. Windows cannot tell."""
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def data_file(options, name):
    """The path of a file in the --data folder, or None, with a notice, if it is absent."""
    if options.data and (options.data / name).exists():
        return options.data / name
    print(f"{name} is absent; give its folder with --data", file=sys.stderr)
    return None


def device_name(device):
    kind = tl.to_device([0], device).device
    return kind, next(info.name for info in tl.devices() if info.kind == kind)


class Report:
    def __init__(self, device, path=None):
        self.kind, name = device_name(device)
        self._path = path
        self._results = {"device": f"{self.kind}: {name}", "version": tl.__version__}
        print(f"# {self._results['device']}", flush=True)

    def table(self, title, rows):
        """Print `rows`, dicts with the same keys, as they come."""
        print(f"\n## {title}\n", flush=True)
        done = self._results[title] = []
        for row in rows:
            if not done:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            cells = (
                "" if v is None else f"{v:.5g}" if isinstance(v, float | np.floating) else str(v)
                for v in row.values()
            )
            print(f"| {' | '.join(cells)} |", flush=True)
            done.append(row)
        if self._path:
            Path(self._path).write_text(json.dumps(self._results, indent=1, default=float) + "\n")


def main(description, functions):
    """Run the parts that the command line names. Each takes the options and yields rows."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--data", type=Path, help="the folder of the data that is not bundled")
    parser.add_argument("--json", help="also write the results here")
    parser.add_argument("--no-peers", action="store_true", help="leave out installed peers")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    report = Report(options.device, options.json)
    options.device = report.kind
    for name in options.parts or parts:
        report.table(name, parts[name](options))
