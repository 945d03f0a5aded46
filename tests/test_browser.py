"""Live training and the panel in a real JupyterLab, on loopback, driven through Chromium.

The tests share one page and one kernel, and type their code into its cells.
Screenshots go to the folder that TSNN_LAB_SCREENSHOTS names, if it is set.
With TSNN_LAB_FRONT_END=notebook they run in Notebook 7, in its dark theme.
"""

import contextlib
import itertools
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

IS_NOTEBOOK = os.environ.get("TSNN_LAB_FRONT_END") == "notebook"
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
CELLS = 4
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
    if IS_NOTEBOOK:
        (settings / "themes.jupyterlab-settings").write_text('{"theme": "JupyterLab Dark"}')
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
            [sys.executable, "-m", "notebook" if IS_NOTEBOOK else "jupyterlab", *options],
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
    def __init__(self, page, server):
        import nbformat

        self.page, self.name = page, ""
        self._address, self._token, folder = server
        self.path = folder / "lab.ipynb"
        cells = [nbformat.v4.new_code_cell() for _ in range(CELLS)]
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.path
        )
        self.open()

    def open(self):
        route = "notebooks" if IS_NOTEBOOK else "doc/tree"
        self.page.goto(f"{self._address}/{route}/{self.path.name}?token={self._token}")
        self.page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for()

    def cell(self, index):
        return self.page.locator(".jp-CodeCell").nth(index)

    def begin(self, index, source):
        before = self.prompt(index)
        self.cell(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(textwrap.dedent(source).strip())

        def begins():  # JupyterLab drops the request if its kernel is still connecting
            self.page.keyboard.press("Control+Enter")
            return any(time.sleep(0.1) or self.prompt(index) not in ("", before) for _ in range(30))

        until(begins, "the cell to begin")

    def run(self, index, source):
        """Returns what the cell prints."""
        self.begin(index, source)
        until(lambda: self.has_run(index), "the cell")
        assert not self.errors(index)
        return self.printed(index)

    def printed(self, index):
        return "".join(self.cell(index).locator("[data-mime-type$='.stdout']").all_inner_texts())

    def errors(self, index):
        shown = self.cell(index).locator("[data-mime-type$='.error'], [data-mime-type$='.stderr']")
        return "".join(shown.all_inner_texts())

    def stop(self, index, presses=1):
        """Returns the error that the cell ends in."""
        self.page.get_by_title("Interrupt the kernel").first.click(click_count=presses, delay=20)
        until(lambda: self.has_run(index), "the interrupt")
        return self.errors(index)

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
        row = self.cell(0).locator(".tsnn-control")
        row = row.filter(
            has=self.page.get_by_text(label, exact=True).and_(self.page.locator("div"))
        )
        if isinstance(to, str):
            row.locator("select").select_option(label=to)
        else:
            # A slider ignores clicks while it glides to the last one.
            row.locator(".noUi-state-tap").wait_for(state="detached")
            box = row.locator(".noUi-base, .ui-slider").bounding_box()
            self.page.mouse.click(box["x"] + to * box["width"], box["y"] + box["height"] / 2)

    def saved_pictures(self, index=0):
        self.cell(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+s")

        def read():
            with contextlib.suppress(ValueError):  # it is half written
                cell = json.loads(self.path.read_text())["cells"][index]
                return str(cell["execution_count"]) == self.prompt(index) and cell["outputs"]

        bundles = [output.get("data", {}) for output in until(read, "the notebook to be saved")]
        return [data[kind] for data in bundles for kind in data if kind.startswith("image/")]

    def still(self, index=0):
        """A digest of the picture that a panel hides, and that a saved notebook keeps."""
        return self.cell(index).locator(".jp-RenderedImage img").evaluate(DIGEST, 1)

    def screenshot(self, suffix=""):
        if folder := os.environ.get("TSNN_LAB_SCREENSHOTS"):
            self.cell(0).screenshot(path=Path(folder, f"{self.name}{suffix}.png"))

    def ask_kernel(self, action):
        headers, request = {"Authorization": f"token {self._token}"}, self.page.request
        [kernel] = request.get(f"{self._address}/api/kernels", headers=headers).json()
        request.post(f"{self._address}/api/kernels/{kernel['id']}/{action}", headers=headers)


@pytest.fixture(scope="module")
def shared_book(browser, server):
    page = browser.new_page(viewport={"width": 1500, "height": 2400})
    page.set_default_timeout(1000 * PATIENCE)
    yield Notebook(page, server)
    page.close()


@pytest.fixture
def book(shared_book, request):
    shared_book.name = request.node.name.removeprefix("test_")
    shared_book.run(CELLS - 1, "import tsnn_lab as tl; from recipes import *")
    yield shared_book
    shared_book.screenshot("-end")
    shared_book.ask_kernel("interrupt")


ENDLESS = "flow = Flow().make(None, steps=10**6); panel = flow.explore(Flow().data())"


def start_endless(book):
    book.run(0, ENDLESS)
    book.press("Start")
    book.says("Training.")


def test_one_stop_ends_a_loop_of_live_fits_and_the_queued_cells(book):
    loop = """
        flows, went_on = [Flow().make(None, steps=10**6) for _ in range(3)], False
        for flow in flows: flow.fit(Flow().data(), live=True)
    """
    book.begin(0, loop)
    for _ in range(3):
        book.changes(lambda: None, "training")
    book.begin(1, "went_on = True")
    assert not book.has_run(0) and book.images().count() == 1
    assert "The SplineFlow is usable" in book.stop(0)
    fitted = book.run(2, "print([flow.is_fitted for flow in flows], went_on)")
    assert fitted.strip() == "[True, False, False] False"
    assert len(book.saved_pictures()) == 1


def test_two_quick_stops_lose_nothing(book):
    book.begin(0, "unbound = Flow().make(None, steps=10**6).fit(Flow().data(), live=True)")
    book.changes(lambda: None, "training")
    assert "KeyboardInterrupt" in book.stop(0, presses=2)
    steps = book.run(1, "kept = tl.last_model(); kept.sample(5); print(kept.history.steps)")
    assert int(steps) > 0


def test_the_buttons_and_each_kind_of_control_change_the_picture(book):
    source = """
        (panel := tl.SplineFlow(steps=10**6).explore(
            tl.datasets.load("penguins"),
            columns=["bill_length_mm", "bill_depth_mm", "flipper_length_mm"],
            context=["species", "body_mass_g"],
        ))
    """
    moves = {"given species": "Gentoo", "given body_mass_g": 0.8, "layer": 0.4}
    book.run(0, source)
    book.says("steps to go")
    assert book.images().count() == 1
    book.changes(lambda: book.press("Start"), "Start")
    book.changes(lambda: None, "training")
    book.move("learning rate", 0.4)
    printed = book.run(1, "print(panel.status, panel.controls)")  # the kernel is free meanwhile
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


def test_the_controls_work_during_wait_and_queued_cells_keep_their_order(book):
    start_endless(book)
    note = "lambda change: pathlib.Path(f'layer {change.new}').touch()"
    book.run(1, f"import pathlib; panel._board.inputs['layer'].observe({note}, 'value')")
    book.begin(1, "order = [panel.wait(), panel.status, panel.controls['layer']]")
    book.begin(2, "order.append('next')")
    book.begin(3, "print(order)")
    for to in (0.6, 0.02):
        book.move("layer", to)
    until(book.path.with_name("layer 0").exists, "the second move")
    book.press("Pause")
    assert until(lambda: book.printed(3), "the cells").strip() == "[True, 'paused', 0, 'next']"


def test_stop_during_wait_pauses_and_ends_the_queued_cells(book):
    start_endless(book)
    book.begin(1, "went_on = False; panel.wait()")
    book.begin(2, "went_on = True")
    assert "Training is paused" in book.stop(1)
    book.says("Paused")
    assert book.run(3, "print(went_on, flow.history.steps > 0)").strip() == "False True"


def test_a_panel_ends_with_its_cell(book):
    start_endless(book)
    book.run(1, "old = panel")
    book.run(0, ENDLESS)
    book.says("steps to go")
    assert book.run(1, "print(old.wait(60), old.status)").strip() == "True paused"


def test_a_panel_follows_a_fit_in_another_cell_and_wraps_its_names(book):
    start_endless(book)
    name = "Distance to the nearest railway station in km, <b>as $the$ crow flies</b>"
    source = f"""
        table = {{{name!r}: banana(500)[:, 0], {name[::-1]!r}: 1e9 + banana(500)[:, 1]}}
        import pandas; table = pandas.DataFrame(table)
        flow.set_params(steps=30).fit(table, progress=False)
    """
    book.run(1, source)
    book.says("Start trains for 30 more steps")
    shown = book.cell(0).locator(".tsnn-control select").first
    assert shown.input_value() == name
    until(lambda: book.still() == book.picture(share=1), "the still picture")


def test_long_labels_keep_apart_and_errors_show_as_text(book):
    source = """
        names = [f"Distance to the <i>nearest</i> station in km, from ${n} to $9" for n in range(5)]
        def draw(flow, values):
            assert values[names[0]] > 0.3, "<i>costs</i> $5 and $6"
            return tl.widgets.points(flow.sample(500, seed=0), None, names[0], names[1:3])
        sliders = [tl.widgets.Slider(name, 0.5, 0, 1) for name in names]
        Wordy = type("Wordy", (tl.SplineFlow,), {"view": lambda _: tl.widgets.View(draw, sliders)})
        panel = Wordy(layers=2).explore(Flow().data())
    """
    book.run(0, source)
    book.says("from $4 to $9")
    boxes = [label.bounding_box() for label in book.cell(0).get_by_text("from $").all()[-5:]]
    for a, b in itertools.combinations(boxes, 2):
        gaps = [
            max(a[at] - b[at] - b[size], b[at] - a[at] - a[size])
            for at, size in (("x", "width"), ("y", "height"))
        ]
        assert max(gaps) >= 0
    book.move("Distance to the <i>nearest</i> station in km, from $0 to $9", 0.1)
    book.says("<i>costs</i> $5 and $6")


def test_faults_in_a_slang_cell_leave_the_kernel_alive(book):
    source = """
        %%slang
        int step(int a, int b) { return a / b; }
        float lerp(float x) { while (x >= 0) x *= 0.5; return x; }
    """
    book.run(0, source)
    assert book.run(1, "print(kept := step(6, 3), lerp(-1))").split() == ["2", "-1.0"]
    book.begin(1, "step(1, 0)")
    assert "divided by zero at your Slang:2" in until(lambda: book.errors(1), "the error")
    book.begin(2, "print('looping', flush=True); lerp(1)")
    until(lambda: book.printed(2), "the loop")
    assert "KeyboardInterrupt" in book.stop(2)
    assert book.run(3, "print(kept, lerp(-2))").split() == ["2", "-2.0"]


def test_a_cell_says_that_a_frame_compiles_and_stop_ends_that(book):
    source = f"""
        never_cached = tl.Slang("float f(float x) {{ return x + {secrets.randbelow(10**7)}; }}")
        recipe = Flow().fitted(None)
        live = tl.widgets.Live(lambda _: tl.widgets.image([never_cached([0, 1])]))
        print("drawing", flush=True); recipe.trainer(recipe.fitted, [live]).run(10**6)
    """
    book.begin(0, source)
    until(lambda: book.printed(0), "the fit")
    compiling = book.cell(0).get_by_text("Compiling ...")
    compiling.wait_for()
    assert "KeyboardInterrupt" in book.stop(0)
    assert not compiling.count() and not book.images().count()


def test_a_panel_outlives_a_reload_and_says_when_its_kernel_has_ended(book):
    start_endless(book)
    assert len(book.saved_pictures()) == 1
    book.open()
    book.changes(lambda: None, "training after the reload", share=1)
    book.press("Pause")
    book.says("To save it, show the panel again")
    book.run(1, "panel.set('layer', 1)")
    book.changes(lambda: book.move("layer", 0.02), "the slider")
    until(lambda: book.still(1) == book.picture(share=1), "the new still picture")
    last = book.still(1)
    assert len(book.saved_pictures(1)) == 1
    book.press("Start")
    book.says("Training.")
    book.page.get_by_title("Restart the kernel").first.click()
    book.page.locator(".jp-Dialog").get_by_role("button", name="Confirm").click()
    book.says("kernel has ended")
    assert not book.cell(0).get_by_text("Training.").first.is_visible()
    book.screenshot("-restarted")
    book.open()
    assert book.images(1).evaluate(DIGEST, 1) == last
