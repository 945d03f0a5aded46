"""The course is in order and stored with its outputs. It and the demo run."""

import json
import os
import re
import sys

import pytest
from support import ROOT

import run
import tsnn_lab as tl

COURSE = sorted(ROOT.glob("notebooks/*.ipynb"))
every_notebook = pytest.mark.parametrize("path", COURSE, ids=lambda path: path.stem)


def read_cells(path):
    return json.loads(path.read_text(encoding="utf-8"))["cells"]


def outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def count_pictures(cells):
    kinds = [output.get("data", {}) for output in outputs(cells)]
    return sum(any(kind.startswith("image/") for kind in data) for data in kinds)


@every_notebook
def test_a_notebook_is_small_and_stored_from_one_clean_run(path):
    cells = read_cells(path)
    counts = [cell["execution_count"] for cell in cells if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run: python docs/store_notebooks.py"
    assert 7 <= len(counts) <= 14
    assert path.stat().st_size < 1_000_000
    assert count_pictures(cells) > 0
    for output in outputs(cells):
        assert output["output_type"] != "error"
        data = output.get("data", {})
        if any("widget" in kind for kind in data):
            assert count_pictures([{"outputs": [output]}]), "GitHub cannot show a widget"
        text = "".join(output.get("text", data.get("text/plain", "")))
        assert not re.search(r"\r|/(tmp|home|Users)/|site-packages", text)


@pytest.mark.slow
@every_notebook
def test_a_notebook_runs_and_draws_what_is_stored(path, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
    assert count_pictures(notebook.cells) == count_pictures(read_cells(path))


@pytest.mark.slow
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


def test_run_py_copies_the_course_and_passes_on_a_failure(tmp_path, monkeypatch):
    installed = []
    monkeypatch.setattr(run, "install", installed.extend)
    monkeypatch.setattr(run, "PYTHON", sys.executable)
    run.main("notebooks", str(tmp_path), "--no-open")
    assert installed == ["notebook"] and (tmp_path / COURSE[0].name).exists()
    with pytest.raises(SystemExit, match="1"):
        run.main("notebooks", str(tmp_path / COURSE[0].name), "--no-open")
