"""The notebooks and the README's demo run from start to end."""

import os
import sys

import pytest
from support import ROOT

import run
import tsnn_lab as tl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws_what_is_stored(path, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    def pictures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum(kind.startswith("image/") for o in outputs for kind in o.get("data", {}))

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
    assert pictures(notebook) == stored > 0
    assert path.stat().st_size < 1_000_000


def test_the_demo_fits_a_table_and_draws_it(tmp_path, monkeypatch, capfd):
    tl.datasets.load("penguins").to_csv(tmp_path / "birds.csv")
    monkeypatch.setattr(run, "install", lambda extras: None)
    monkeypatch.setattr(run, "PYTHON", sys.executable)
    monkeypatch.chdir(tmp_path)
    run.main("demo", "birds.csv", "bill_length_mm", "-o", "birds.tsnn")
    assert "log-likelihood" in capfd.readouterr().out
    assert tl.load("birds.tsnn").columns == ("bill_length_mm",)
    assert os.path.exists(run.demo()[1])
    assert tl.read_image(tmp_path / "density.png").std() > 0.05
