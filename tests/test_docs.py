"""The API reference is current, and the links between pages lead somewhere."""

import json
import re
import runpy
from urllib.parse import unquote

import pytest
from support import ROOT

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


def test_the_api_reference_is_current():
    current = runpy.run_path(ROOT / "docs/make_api.py")["page"]()
    is_current = (ROOT / "docs/api.md").read_text(encoding="utf-8") == current
    assert is_current, "Run: python docs/make_api.py"
    for expected in ("#### SplineFlow.log_prob", "#### save", "### tl.plot.corner", "- `bins`: "):
        assert expected in current


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    found = set(links(page))
    assert [target for target, _ in found if not target.exists()] == []
    headings = {target: anchors(target) for target in {t for t, anchor in found if anchor}}
    assert [(t.name, anchor) for t, anchor in found if anchor and anchor not in headings[t]] == []
