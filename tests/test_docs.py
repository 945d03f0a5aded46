"""The site builds, its examples run, and the links between pages lead somewhere."""

import doctest
import importlib
import json
import re
import subprocess
import sys
import types
from urllib.parse import unquote

import numpy as np
import pytest
from support import ROOT

import tsnn_lab as tl

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md"), *ROOT.glob("notebooks/*.ipynb")])


def prose(path):
    """The Markdown of a page or notebook, without its blocks of code."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def links(path):
    """Those within the repository, as (file, anchor)."""
    text = re.sub(r"`[^`]*`", "", prose(path))
    for found in re.finditer(r'\]\(([^)\s]+)\)|(?:src|href)="([^"]+)"', text):
        name, _, anchor = unquote(found[1] or found[2]).partition("#")
        if ":" not in name:
            yield (path.parent / name).resolve() if name else path, anchor


def anchors(path):
    """What GitHub makes of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def modules_with_examples():
    for path in sorted((ROOT / "tsnn_lab").rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tsnn_lab.TrainingWarning")  # a short fit may be poor
@pytest.mark.filterwarnings("ignore::tsnn_lab.DataWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if python_blocks(p)], ids=lambda p: p.name)
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    """In order and in one namespace, as a reader would paste it into a notebook."""
    if "import torch" in "".join(python_blocks(page)):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    session = types.ModuleType("reader")
    monkeypatch.setitem(sys.modules, "reader", session)
    for number, block in enumerate(python_blocks(page), 1):
        exec(compile(block, f"<{page.name}, block {number}>", "exec"), vars(session))
    assert "tsnn_lab" in "".join(python_blocks(page)), "the first block must import the package"


@pytest.mark.slow
@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_in_docstrings_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(
        importlib.import_module(name), extraglobs={"tl": tl, "np": np}, optionflags=flags
    )
    assert result.attempted and not result.failed


@pytest.mark.slow
def test_the_site_builds_with_its_reference(tmp_path):
    pytest.importorskip("mkdocs")
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    reference = (tmp_path / "docs/reference/tsnn_lab.html").read_text(encoding="utf-8")
    for expected in ("tsnn_lab.SplineFlow.log_prob", "tsnn_lab.SplineFlow.save", "tsnn_lab.load"):
        assert f'id="{expected}"' in reference


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    found = set(links(page))
    assert [target for target, _ in found if not target.exists()] == []
    headings = {target: anchors(target) for target in {t for t, anchor in found if anchor}}
    assert [(t.name, anchor) for t, anchor in found if anchor and anchor not in headings[t]] == []
