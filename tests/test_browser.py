"""Live training and the panel in a real JupyterLab, on loopback, driven through Chromium.

Screenshots go to the folder that TSNN_LAB_SCREENSHOTS names, if it is set.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import ROOT, TESTS

pytestmark = pytest.mark.slow

PATIENCE = 200
"""Seconds for anything, which may include compiling."""
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
QUIET_LAB = [
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
]
IMPORTS = "import tsnn_lab as tl\nfrom recipes import *\n"
DIGEST = """async (image, share) => {
    await image.decode();
    const canvas = new OffscreenCanvas(share * image.naturalWidth | 0, image.naturalHeight);
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    const {data} = context.getImageData(0, 0, canvas.width, canvas.height);
    return data.reduce((sum, value) => (31 * sum + value) | 0, 0);
}"""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}."
        time.sleep(0.05)
    return result


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright: the dev extra")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.skip("needs Chromium on PATH, such as Debian's package chromium")
    with api.sync_playwright() as playwright:
        yield (opened := playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER))
        opened.close()


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """Its address, token and folder. It reads none of the user's Jupyter settings."""
    pytest.importorskip("jupyterlab", reason="needs JupyterLab: the notebook extra")
    home, folder = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("notebooks")
    settings = home / "JUPYTERLAB_SETTINGS_DIR/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    places = ["IPYTHONDIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    places += [f"JUPYTER_{kind}_DIR" for kind in ("CONFIG", "DATA", "RUNTIME")]
    token = secrets.token_hex(24)
    environment = {
        **{name: value for name, value in os.environ.items() if name != "MPLBACKEND"},
        **{name: str(home / name) for name in places},
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(TESTS)]),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", *QUIET_LAB]
    with (home / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
        )

    def port():
        assert process.poll() is None, (home / "log").read_text()
        files = list((home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"))
        return (
            "is running at" in (home / "log").read_text()
            and json.loads(files[0].read_text())["port"]
        )

    try:
        yield f"http://127.0.0.1:{until(port, 'JupyterLab')}", token, folder
    finally:
        process.terminate()
        process.wait(60)


class Notebook:
    def __init__(self, page, server, name, sources):
        import nbformat

        self.page, self.name = page, name
        self._address, self._token, folder = server
        self.path = folder / f"{name}.ipynb"
        cells = [nbformat.v4.new_code_cell(textwrap.dedent(source).strip()) for source in sources]
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.path
        )
        self.open()

    def open(self):
        self.page.goto(f"{self._address}/doc/tree/{self.path.name}?token={self._token}")
        self.page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()

    def cell(self, index):
        return self.page.locator(".jp-CodeCell").nth(index)

    def run(self, index, wait=True):
        def begins():  # JupyterLab drops the request if its kernel is still connecting
            self.cell(index).locator(".cm-content").click()
            self.page.keyboard.press("Control+Enter")
            time.sleep(1)
            return self.prompt(index)

        until(begins, "the cell to begin")
        if wait:
            until(lambda: self.has_run(index), "the cell")
            errors = self.cell(index).locator("[data-mime-type$='.error']").all_inner_texts()
            assert not errors

    def has_run(self, index):
        return self.prompt(index).isdigit()

    def prompt(self, index):
        return self.cell(index).locator(".jp-InputPrompt").inner_text().strip("[]: ")

    def images(self, index=0):
        return self.cell(index).locator(".jp-OutputArea img:visible")

    def picture(self, share=0.65):
        """A digest of what is shown, by default without the curve."""
        from playwright.sync_api import Error

        while True:
            try:
                return self.images().evaluate(DIGEST, share)
            except Error as error:
                if "decoded" not in str(error):  # it was replaced meanwhile
                    raise

    def changes(self, action, what, share=0.65):
        before = self.picture(share)
        action()
        until(lambda: self.picture(share) != before, f"{what} to change the picture")

    def press(self, button):
        self.cell(0).get_by_role("button", name=button).click()

    def says(self, text):
        self.cell(0).locator(".tsnn-panel").get_by_text(text).wait_for()

    def move(self, label, to):
        """Click at a share of a slider's length, or choose from a menu."""
        row = self.cell(0).locator(".widget-inline-hbox")
        row = row.filter(has=self.page.locator("label").get_by_text(label, exact=True))
        if isinstance(to, str):
            row.locator("select").select_option(label=to)
        else:
            box = row.locator(".noUi-base").bounding_box()
            self.page.mouse.click(box["x"] + to * box["width"], box["y"] + box["height"] / 2)

    def saved_outputs(self):
        self.cell(0).locator(".cm-content").click()
        self.page.keyboard.press("Control+s")

        def read():
            with contextlib.suppress(ValueError):  # it is half written
                return json.loads(self.path.read_text())["cells"][0]["outputs"]

        return [output.get("data", {}) for output in until(read, "the notebook to be saved")]

    def screenshot(self, suffix=""):
        if folder := os.environ.get("TSNN_LAB_SCREENSHOTS"):
            self.cell(0).screenshot(path=Path(folder, f"{self.name}{suffix}.png"))

    def end_kernels(self):
        headers, request = {"Authorization": f"token {self._token}"}, self.page.request
        for session in request.get(f"{self._address}/api/sessions", headers=headers).json():
            request.delete(f"{self._address}/api/sessions/{session['id']}", headers=headers)


@pytest.fixture
def notebook(browser, server):
    page, made = browser.new_page(viewport={"width": 1500, "height": 1400}), []
    page.set_default_timeout(1000 * PATIENCE)
    yield lambda name, *sources: made.append(Notebook(page, server, name, sources)) or made[0]
    for opened in made:
        opened.screenshot("-end")
        opened.end_kernels()
    page.close()


def test_a_live_fit_updates_its_cell_until_it_is_interrupted(notebook):
    book = notebook(
        "live", IMPORTS + "flow = Flow().make(None, steps=10**6).fit(Flow().data(), live=True)"
    )
    book.run(0, wait=False)
    for _ in range(3):
        book.changes(lambda: None, "training")
    assert not book.has_run(0) and book.images().count() == 1
    book.page.get_by_title("Interrupt the kernel").first.click()
    until(lambda: book.has_run(0), "the interrupt")
    book.cell(0).get_by_text("The model is usable").wait_for()
    assert sum("image/png" in data for data in book.saved_outputs()) == 1


PANELS = {
    "flow": (
        """tl.SplineFlow(steps=10**6).explore(
    tl.datasets.load("penguins"),
    columns=["bill_length_mm", "bill_depth_mm", "flipper_length_mm"],
    context=["species", "body_mass_g"],
)""",
        {
            "given species": "Gentoo",
            "given body_mass_g": 0.8,
            "up": "flipper_length_mm",
            "layer": 0.4,
        },
    ),
    "sampler": (
        "Sampler().make(None, steps=10**6).explore(bump, bounds=[(0, 1)] * 2)",
        {"show": "target / proposal"},
    ),
    "texture": (
        """tl.NeuralTexture(mips=True, bits_per_texel=12, steps=10**6).explore({
    "Color": (image := tl.datasets.load("astronaut")[64:160, 160:288]),
    "Height": 50 * image[..., 0] - 20,
})""",
        {"wipe": 0.2, "map": "Height", "mip": 0.15, "zoom": 0.35, "pan across": 0.1},
    ),
    "cache": (
        "Cache().make(None, steps=10**6).explore(tl.Scene.cornell_box())",
        {"camera orbit": 0.62, "camera distance": 0.35, "lamp x": 0.9, "brightness": 0.7},
    ),
    "field": (
        "Field().make(None, steps=10**6).explore(Field().data())",
        {"output": "output 1", "up": "input 0", "other inputs": 0.9},
    ),
}


@pytest.mark.parametrize("name", PANELS)
def test_the_buttons_and_controls_change_the_picture(notebook, name):
    source, moves = PANELS[name]
    book = notebook(name, f"{IMPORTS}(panel := {source})", "print(panel.status, panel.controls)")
    book.run(0)
    book.says("steps to go")
    assert book.images().count() == 1
    book.changes(lambda: book.press("Start"), "Start")
    book.changes(lambda: None, "training")
    book.move("learning rate", 0.4)
    book.run(1)  # the kernel is free meanwhile
    printed = book.cell(1).locator(".jp-OutputArea-output").inner_text()
    assert printed.startswith("training {'learning rate': ")
    book.changes(lambda: None, "more training", share=1)
    book.press("Pause")
    book.says("Paused")
    book.screenshot("-paused")
    for label, to in moves.items():
        book.changes(lambda label=label, to=to: book.move(label, to), label)
    book.screenshot("-moved")
    book.changes(lambda: book.press("Reset"), "Reset")
    book.says("The model keeps its weights")


def test_a_saved_panel_leaves_its_last_picture(notebook):
    book = notebook("saved", IMPORTS + "Flow().make(None, steps=200).explore(Flow().data())")
    book.run(0)
    book.press("Start")
    book.says("Finished")
    last = book.picture(share=1)
    still = book.cell(0).locator(".jp-RenderedImage img")
    until(lambda: still.evaluate(DIGEST, 1) == last, "the still picture")
    assert sum("image/png" in data for data in book.saved_outputs()) == 1
    book.end_kernels()
    book.open()
    assert book.picture(share=1) == last and not book.cell(0).locator(".tsnn-panel").count()


def test_an_error_shows_in_the_panel_as_text(notebook):
    source = """
        def target(x):
            raise ValueError("<i>costs</i> $5 and $6")

        Sampler().make(None).explore(target, bounds=[(0, 1)] * 2)
    """
    book = notebook("error", IMPORTS + textwrap.dedent(source))
    book.run(0)
    book.press("Start")
    book.says("ValueError: <i>costs</i> $5 and $6")
