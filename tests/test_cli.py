"""The tsnn-lab command, called in this process unless a signal or a pipe needs another."""

import io
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, TESTS, banana
from test_foreign_files import minidxnn_file, minidxnn_image

import tsnn_lab as tl
from tsnn_lab.cli import _main
from tsnn_lab.files import _model_file
from tsnn_lab.recipes._recipe import Recipe
from tsnn_lab.runtime import _cache

COMMAND = [sys.executable, "-m", "tsnn_lab"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
ODD = 'a, "b"=$c'
PHOTO = tl.datasets.load("astronaut")[80:144, 200:264]
QUICK = "--bits-per-texel 8 --steps 200"
posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links or signals")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, checks its status, and returns what it printed."""

    def run(line, status=0):
        try:
            found = _main.main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def table(cli):
    frame = pd.DataFrame(banana(600) * [1, 100], columns=[ODD, "y"])
    frame = frame.assign(kind=np.where(frame[ODD] > 0, "up", "down"), w=1 + (frame.y > 0))
    frame[[ODD, "y"]].to_csv("plain.csv", index=False)
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.fixture
def untrained(monkeypatch):
    """For what does not depend on the weights. It compiles no training kernel."""
    advance = Recipe._advance
    monkeypatch.setattr(Recipe, "_advance", lambda m, fit, _, *rest: advance(m, fit, 0, *rest))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def read_csv(printed):
    return pd.read_csv(io.StringIO(printed.out))


def write_material(folder):
    Path(folder).mkdir()
    tl.write_image(f"{folder}/colour.png", PHOTO)
    tl.write_image(f"{folder}/height.png", PHOTO[..., 0])


def test_help_lists_the_commands_and_their_examples_parse(cli):
    assert "decompress" in cli("", 2).err and tl.__version__ in cli("--version").out
    manual = (ROOT / "docs/command-line.md").read_text()
    for command in _main._COMMANDS:
        text = cli(f"{command.name} --help").out
        flags = set(re.findall(r"--[a-z-]+", text))
        assert not [flag for flag in flags - {"--help"} if flag not in manual]
        for example in command.examples:
            words = shlex.split(example.replace("\\\n", "").partition("|")[0])
            assert _main.build_parser().parse_args(words).run is command.run


def test_fit_and_sample_give_what_python_gives(cli, table):
    assert cli("fit plain.csv -o m.tsnn --steps 60 --seed 3 -q") == ("", "")
    flow = tl.SplineFlow(steps=60, seed=3).fit("plain.csv", progress=False)
    assert tl.load("m.tsnn").score(table) == pytest.approx(flow.score(table), rel=0.05)
    assert tl.load("m.tsnn").config["seed"] == 3

    draws = read_csv(cli("sample m.tsnn -n 50 --seed 1 --log-prob"))
    assert list(draws) == [ODD, "y", "log_prob"]
    expected = tl.load("m.tsnn").sample_and_log_prob(50, seed=1)
    assert np.allclose(draws, np.column_stack(expected), rtol=1e-12)
    assert cli("sample m.tsnn -n 5").out != cli("sample m.tsnn -n 5 -o -").out

    cli("sample m.tsnn -n 7e4 --seed 1 -o d.npy")
    cli("sample m.tsnn -n 7e4 --seed 1 -o d.csv")
    assert len(np.unique(np.load("d.npy"), axis=0)) == 70_000
    assert np.allclose(tl.read_table("d.csv"), np.load("d.npy"), rtol=1e-12)
    cli("sample m.tsnn -n 600 -o d.csv")
    cli("fit d.csv -o again.tsnn --steps 60")
    assert "used as a source" in cli("sample m.tsnn -o d.csv", 1).err
    assert len(tl.read_table("d.csv")) == 600 and not cli("sample m.tsnn -o d.csv --force").err


def test_fit_reports_on_rows_that_it_has_not_seen_and_draws(cli, table):
    table.loc[[5, 300], "y"] = np.nan
    table.to_csv("t.csv", index=False)
    printed = cli("fit t.csv --weights w --missing drop --steps 60 --report --plot p.png")
    assert "120 test rows" in printed.out and f"KS, {ODD}" in printed.out
    assert "to 478 rows" in printed.err and "step/s" not in printed.err
    assert printed.err.count("Dropped") == 1 and "2 of 600" in printed.err
    assert "columns with --columns" in printed.err and ".py" not in printed.err
    assert tl.read_image("p.png").std() > 0.05
    printed = cli("fit plain.csv --test t.csv --missing drop --steps 60")
    assert "598 test rows" in printed.out and "to 600 rows" in printed.err


def test_several_tables_are_fitted_together(cli, table):
    table[:300].iloc[:, 1::-1].to_parquet("more.parquet")
    assert "to 900 rows" in cli("fit plain.csv more.parquet -o m.tsnn --steps 1").err


def test_columns_go_by_name_or_number(cli, table, untrained):
    cli(f"fit t.csv -o m.tsnn --columns y '{ODD}' --bounds '{ODD}=-9:9' 1=:1e4 --periodic 0")
    flow = tl.load("m.tsnn")
    assert flow.columns == ("y", ODD) and flow.periodic == [ODD]
    assert flow.support.tolist() == [[-np.inf, 1e4], [-9, 9]]
    np.save("bare.npy", banana(100, dims=4))
    cli("fit bare.npy -o m.tsnn --columns 2,x0 --context 3")
    assert (flow := tl.load("m.tsnn")).columns == ("x2", "x0") and flow.context_columns == ("x3",)


@pytest.mark.slow
def test_sampling_with_contexts(cli, table):
    cli("fit t.csv -o m.tsnn --context kind w --steps 300 --report")
    draws = read_csv(cli("sample m.tsnn --context w=2 kind=up"))
    assert list(draws) == ["kind", "w", ODD, "y"] and len(draws) == 1000
    assert (draws[ODD] > 0).mean() > 0.8 and set(draws.kind) == {"up"}
    assert len(read_csv(cli("sample m.tsnn --context-table t.csv"))) == 600
    draws = read_csv(cli("sample m.tsnn --context-table t.csv -n 120 --log-prob"))
    assert draws.kind.tolist() == table.kind.repeat(120).tolist()
    assert ((draws[ODD] > 0) == (draws.kind == "up")).mean() > 0.8
    assert np.allclose(tl.load("m.tsnn").log_prob(draws), draws.log_prob, atol=0.02)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit t.csv", "would be lost"),
        ("fit none.csv --report", "does not exist"),
        ("fit t.csv -o none/m.tsnn", "folder does not exist"),
        ("fit t.csv -o brick", "is a folder"),
        ("fit t.csv -o plain.csv", "must end in .tsnn"),
        ("fit t.csv -o ./t.csv", "overwrite the input"),
        ("fit t.csv -o twin.tsnn", "overwrite the input"),
        ("fit t.csv -o new.tsnn --plot p.gif", "must end in .png"),
        (f"fit t.csv -o {'n' * 300}.tsnn", "too long"),
        ("fit t.csv --report --columns yy", "--columns names the column 'yy'"),
        ("fit t.csv --report --columns y --bounds w=0:", "'w' is not modelled"),
        ("fit plain.csv --report --bounds y=0:", "'y' has 180 values outside"),
        ("fit plain.csv --report --periodic y", "--bounds NAME=0:360"),
        ("fit gaps.csv --report", "row 25 (counting from 0), column 'b'. Pass --missing drop"),
        ("fit gaps.csv --report --missing drop", "too few for --report"),
        ("fit plain.csv --test gaps.csv", "The test table lacks the columns"),
        ("fit book.xlsx --report", "is not a spreadsheet"),
        ("sample t.csv", "not a tsnn-lab model"),
        ("sample texture-v1.tsnn", "holds a NeuralTexture"),
        ("sample code.tsnn", "pass --trust-code"),
        ("sample sampler-v1.tsnn --context a=1", "without a context"),
        ("sample given.tsnn --context kind=up", "needs --context w=VALUE"),
        ("sample given.tsnn --context up 1", "takes NAME=VALUE"),
        ("sample given.tsnn --context kind=upp w=1", "Did you mean 'up'"),
        ("sample given.tsnn --context kind=up w=one", "'w' is a number"),
        ("sample given.tsnn --context kind=up w=nan", "NaN"),
        ("sample given.tsnn --context kind=up w=1 w=2", "twice"),
        ("sample given.tsnn --context-table plain.csv", "'kind', which is not among"),
        ("sample given.tsnn --context-table t.csv -o t.csv", "overwrite the input"),
        ("sample given.tsnn -o d.parquet", "must end in .csv or .npy"),
        ("compress brick none.png -o out", "none.png does not exist"),
        ("compress brick -o brick/colour.png", "takes a .tsnn file or a folder"),
        ("compress brick -o t.csv/out", "t.csv is not a folder"),
        ("compress brick brick/colour.png -o m.tsnn", "can hold one source"),
        ("compress brick brick -o out -q", "Rename one"),
        ("compress brick -o out --report", "describe one texture"),
        ("compress brick -o m.tsnn --plot brick/colour.png", "overwrite the input"),
        ("compress brick -o m.tsnn --plot brick/p.png", "would become a map"),
        ("compress brick -o m.tsnn --bits-per-texel 0.01", "--bits-per-texel 0.01 is out of reach"),
        ("decompress texture-v1.tsnn -o brick/colour.png", "replace it with --force"),
        ("fit t.csv --plot brick/colour.png", "could be an original"),
        ("sample sampler-v1.tsnn -o t.csv", "could be an original"),
        ("decompress texture-v1.tsnn -o p.tif", "must end in .png"),
        ("decompress texture-v1.tsnn -o p.png --size 9", "has its own size"),
        ("decompress flow-v1.tsnn -o p.png", "holds a SplineFlow"),
        ("decompress code.tsnn -o p.png", "pass --trust-code"),
        ("decompress brick/colour.png -o out", "is an image already"),
        ("decompress none.bin -o p.png", "No such file"),
        ("decompress net.bin -o p.png", "--size 512"),
        ("decompress net.bin -o out --size 9", "is one image"),
        ("decompress net.bin -o p.png --size 9 --mip 0", "no maps or mips"),
        ("notebooks t.csv --no-open", "Cannot make the folder"),
    ],
    ids=lambda value: value[:50].strip(),
)
def test_bad_input_is_one_message_before_any_training(
    cli, bad_inputs, monkeypatch, tmp_path, line, message
):
    shutil.copytree(bad_inputs, tmp_path, dirs_exist_ok=True)
    os.link("t.csv", "twin.tsnn")
    monkeypatch.setattr(tl.train.Trainer, "run", lambda *_: pytest.fail("training began"))
    before, printed = contents(), cli(line, 1)
    assert printed.err.count("tsnn-lab: error: ") == 1 and message in printed.err
    assert not printed.out and contents() == before


@pytest.fixture(scope="module")
def bad_inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(TESTS / "fixtures", folder, dirs_exist_ok=True)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "y": np.arange(300) - 180})
    table.to_csv(folder / "plain.csv", index=False)
    table = table.assign(kind=rng.choice(["up", "down"], 300), w=rng.random(300))
    table.to_csv(folder / "t.csv", index=False)
    tl.SplineFlow(steps=0).fit(table, context=["kind", "w"]).save(folder / "given.tsnn")
    gaps = pd.DataFrame(banana(30), columns=["a", "b"])
    gaps.loc[25, "b"] = np.nan
    gaps.to_csv(folder / "gaps.csv", index=False)
    (folder / "book.xlsx").write_bytes(b"PK\x03\x04....")
    record, arrays = _model_file.decode_model((folder / "sampler-v1.tsnn").read_bytes(), "")
    record["code"] = {"source": "float target(float x[2]) { return 1; }", "name": "target"}
    (folder / "code.tsnn").write_bytes(_model_file.encode_model(record, arrays))
    minidxnn_file(folder / "net.bin", 2)
    write_material(folder / "brick")
    return folder


@pytest.mark.parametrize(
    "line",
    [
        "fit t.csv --bounds y=1:0",
        "fit t.csv --bounds 0:1",
        "fit t.csv --steps 1.5",
        "fit t.csv --rep",
        "fit t.csv -o ''",
        "sample m.tsnn -n inf",
        "compress a.png -o out --bits-per-texel nan",
        "compress a.png -o out --bits-per-texel 2 --target-psnr 30",
        "decompress a.bin -o a.png --size 0x5",
    ],
)
def test_a_malformed_flag_is_a_usage_error(cli, line):
    assert "error: " in cli(line, 2).err


@posix
def test_pipes_are_neither_misread_nor_replaced(cli, table):
    os.mkfifo("pipe.tsnn")
    assert "is a pipe" in cli("fit pipe.tsnn --report", 1).err
    assert "is a pipe" in cli("compress pipe.tsnn -o m.tsnn", 1).err
    assert "not an ordinary file" in cli("fit t.csv -o pipe.tsnn", 1).err


def test_a_trusted_sampler_is_sampled(cli, bad_inputs):
    draws = read_csv(cli(f"sample '{bad_inputs}/code.tsnn' --trust-code -n 9 --seed 0"))
    assert list(draws) == ["x0", "x1"]
    assert np.allclose(draws, tl.load(bad_inputs / "sampler-v1.tsnn").sample(9, seed=0))


def test_a_recipe_from_outside_is_sampled_and_rendered(cli, monkeypatch):
    class Ramp:
        def sample_and_log_prob(self, n, seed):
            return pd.DataFrame({"log_prob": np.arange(n)}), np.zeros(n)

        def predict_image(self, size):
            return np.ones((*size[::-1], 1))

    for module in ("_sample", "_textures"):
        monkeypatch.setattr(f"tsnn_lab.cli.{module}.load", lambda *_, **__: Ramp())
    assert cli("sample ramp.tsnn -n 2 --log-prob").out == "log_prob,log_prob_\n0,0.0\n1,0.0\n"
    cli("decompress ramp.tsnn -o ramp.png --size 3x2")
    assert tl.read_image("ramp.png").tolist() == [[[1]] * 3] * 2


def test_an_image_goes_there_and_back(cli):
    tl.write_image("photo.png", PHOTO)
    printed = cli(f"compress photo.png -o p.tsnn {QUICK}")
    cli("decompress p.tsnn -o back.png --bits 16")
    size, quality = os.path.getsize("p.tsnn"), tl.metrics.psnr(tl.read_image("back.png"), PHOTO)
    assert f"p.tsnn: {size:,} bytes" in printed.out and size <= 64 * 64
    assert float(printed.out.split()[-2]) == pytest.approx(quality, abs=0.02) and quality > 25
    assert "with --mips" in cli("decompress p.tsnn -o small.png --mip 1", 1).err

    original = Path("photo.png").read_bytes()
    assert "used as a source" in cli("decompress p.tsnn -o .", 1).err
    assert Path("photo.png").read_bytes() == original and len(contents()) == 3
    cli("decompress p.tsnn -o . --force")
    assert Path("photo.png").read_bytes() != original


def test_a_batch_goes_on_past_a_failure_and_skips_what_is_done(cli):
    tl.write_image("photo.png", PHOTO)
    Path("broken.png").write_text("no image")
    printed = cli(f"compress broken.png photo.png -o out {QUICK} -q", 1)
    assert printed.err.startswith("tsnn-lab: error: broken.png: ") and printed.err.count("\n") == 1
    assert "dB" in printed.out and os.listdir("out") == ["photo.tsnn"]
    assert "up to date" in cli(f"compress out photo.png -o out {QUICK}").out


@pytest.mark.slow
def test_a_material_goes_there_and_back(cli):
    write_material("brick")
    printed = cli(f"compress brick -o b.tsnn {QUICK} --mips --wrap --report --plot p.svg")
    assert "height, mip 2" in printed.out and "<svg" in Path("p.svg").read_text()
    texture = tl.load("b.tsnn")
    assert texture.wrap and len(cli("decompress b.tsnn -o new/maps --mip 1").out.split()) == 2
    assert np.allclose(tl.read_image("new/maps/colour.png"), texture.decode(1, "colour"), atol=3e-3)
    assert "Choose one with --map" in cli("decompress b.tsnn -o h.exr", 1).err
    cli("decompress b.tsnn -o h.exr --map height")
    assert np.array_equal(tl.read_image("h.exr"), texture.decode(map="height"))


@pytest.mark.parametrize(("outputs", "shown"), [(2, 1), (4, 4)])
def test_a_minidxnn_file_is_rendered(cli, outputs, shown):
    layers = minidxnn_file(Path("net.bin"), outputs)
    cli("decompress net.bin -o image.png --size 9x5")
    found = tl.read_image("image.png")
    assert found.shape == (5, 9, shown)
    assert np.allclose(found, minidxnn_image(layers, 9, 5)[..., :shown], atol=3e-3)


def test_devices_are_listed(cli):
    assert cli("devices").out == f"{tl.devices()}\n"


def test_clearing_the_cache_leaves_other_files(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(tmp_path / "absent"))
    assert "0 kernels" in cli("cache clear").out and not contents()
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(tmp_path))
    for name in ("notes.json", "weights.bin", "a" * 32 + ".json", "a" * 32 + ".bin"):
        Path(name).write_text('{"binary": "weights", "layout": {}, "check": ""}')
    Path("b" * 32 + ".json").mkdir()
    mine = contents()
    _cache.store(_cache.digest(1), b"replaced", {})
    _cache.store(_cache.digest(1), b"one", {})
    _cache.store(_cache.digest(2), b"two", {}).binary.write_bytes(b"damaged")
    assert cli("cache").out == f"{tmp_path}: 2 kernels, 0.0 MB\n" == cli("cache show").out
    assert "removed 2 kernels" in cli("cache clear").out and contents() == mine


def test_notebooks_are_copied_and_edits_are_kept(cli, monkeypatch):
    cli("notebooks --no-open")
    first, second, *_ = copies = sorted(Path("tsnn-lab-notebooks").glob("*.ipynb"))
    assert len(copies) == len(list(ROOT.glob("notebooks/*.ipynb")))
    first.write_text("edited")
    second.unlink()
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    printed = cli("notebooks", 1)
    assert f"Kept your own {first.name}." in printed.out and "pip install jupyterlab" in printed.err
    assert first.read_text() == "edited"
    assert second.read_bytes() == (ROOT / "notebooks" / second.name).read_bytes()


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_training_keeps_the_old_output(cli, table, monkeypatch, number):
    shutil.copyfile(TESTS / "fixtures/flow-v1.tsnn", "m.tsnn")
    monkeypatch.setattr(
        "tsnn_lab.train._stepper.Stepper.run", lambda *_: signal.raise_signal(number)
    )
    handler = signal.signal(number, signal.default_int_handler)  # a background job ignores SIGINT
    try:
        before = contents()
        assert cli("fit plain.csv -o m.tsnn -q", 128 + number).err == "tsnn-lab: interrupted\n"
        assert contents() == before and signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, handler)


@posix
def test_a_closed_pipe_ends_sampling_quietly():
    words = [*COMMAND, "sample", TESTS / "fixtures/sampler-v1.tsnn", "-n", "1e10"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, env=ENVIRONMENT, **pipes) as process:
        assert process.stdout.readline() == b"x0,x1\n"
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


@posix
@pytest.mark.slow
def test_notebooks_opens_jupyterlab_on_the_course(tmp_path):
    pytest.importorskip("jupyterlab")
    settings = {"ServerApp": {"allow_root": True, "ip": "127.0.0.1", "port": 0}}
    settings["LabApp"] = {"open_browser": False}
    (tmp_path / "jupyter_server_config.json").write_text(json.dumps(settings))
    folders = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"), str(tmp_path))
    with subprocess.Popen([*COMMAND, "notebooks"], cwd=tmp_path, env=ENVIRONMENT | folders) as lab:
        try:
            while not list(tmp_path.glob("jpserver-*-open.html")):
                assert lab.poll() is None
                time.sleep(0.2)
            server = json.loads((tmp_path / f"jpserver-{lab.pid}.json").read_text())
            address = f"{server['url']}api/contents?token={server['token']}"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            listing = json.load(direct.open(address, timeout=60))["content"]
        finally:
            lab.terminate()
    assert "01_first_density.ipynb" in [entry["name"] for entry in listing]
