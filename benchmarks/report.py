"""Prints a benchmark's rows as Markdown, and collects them as JSON."""

import importlib.util
import json
from pathlib import Path

import tsnn_lab as tl


def installed(module):
    return importlib.util.find_spec(module) is not None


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
                "" if v is None else f"{v:.5g}" if isinstance(v, float) else str(v)
                for v in row.values()
            )
            print(f"| {' | '.join(cells)} |", flush=True)
            done.append(row)
        if self._path:
            Path(self._path).write_text(json.dumps(self._results, indent=1) + "\n")
