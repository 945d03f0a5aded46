"""What an export writes, and what it leaves alone."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import recipes
from support import banana
from test_texture_kernels import shaken_texture

import tsnn_lab as tl
from tsnn_lab.files import _export


def flow(seed=0, data=None, **given):
    return tl.SplineFlow(steps=0, seed=seed, device="cpu").fit(
        banana(100) if data is None else data, **given
    )


def field():
    return tl.NeuralField(steps=0, device="cpu").fit(banana(100), banana(100))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def manifest(folder, name):
    return json.loads((folder / f"{name}.tsnn.json").read_text())


def assert_refused(model, folder, match, **options):
    before = contents(folder)
    with pytest.raises(tl.InputError, match=match):
        model.export_slang(folder, **options)
    assert contents(folder) == before


def test_the_manifest_lists_all_that_is_written(tmp_path):
    folder = tmp_path / "new" / "folder"
    assert flow().export_slang(str(folder)) == folder / "spline_flow.slang"
    listed = manifest(folder, "spline_flow")
    assert (listed["recipe"], listed["type"]) == ("SplineFlow", "SplineFlowModel")
    assert listed["buffers"]["wires"] == "spline_flow.wires.bin"
    files = {path for path, data in contents(folder).items() if data is not False}
    assert files == {*listed["files"], "spline_flow.tsnn.json"}
    assert contents(folder / "tsnn") == contents(tl.shader_path() / "tsnn")


def test_a_loaded_model_exports_the_same_bytes(tmp_path):
    model = flow()
    model.save(tmp_path / "flow.tsnn")
    model.export_slang(tmp_path / "a")
    tl.load(tmp_path / "flow.tsnn").export_slang(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_texture_keeps_its_bits_packed(tmp_path):
    texture, fitted = shaken_texture("cpu")
    texture.export_slang(tmp_path, name="wall")
    shape, size = fitted.model.shape, (tmp_path / "wall.features.bin").stat().st_size
    tables = 4 * 6 * 5 + 6 * 5 * (6 + 2 + 4)  # a word for each layer, and the tiles' places
    assert 0 < size - shape.grids[0].end_bit // 8 <= shape.reserve + tables + 12
    maps = manifest(tmp_path, "wall")["labels"]["maps"]
    assert [(m["name"], m["first"], m["channels"]) for m in maps] == [
        ("color", 0, 3),
        ("light", 3, 2),
    ]


def test_exporting_again_replaces_only_the_earlier_export(tmp_path):
    used, fresh = tmp_path / "used", tmp_path / "fresh"
    flow().export_slang(used, name="model")
    for folder in (used, fresh):
        flow(1).export_slang(folder, name="other")
        (folder / "model.notes.bin").write_text("mine")
        (folder / "tsnn" / "mine.slang").write_text("mine")
        field().export_slang(folder, name="model")
    assert contents(used) == contents(fresh)


@pytest.mark.parametrize(
    "path", ["sky.slang", "sky.weights.bin", "sky.tsnn.json", "tsnn/batch.slang", "tsnn"]
)
@pytest.mark.parametrize("exported", [False, True])
def test_a_file_of_the_users_is_never_replaced(tmp_path, path, exported):
    if exported:
        flow().export_slang(tmp_path, name="sky")
        shutil.rmtree(tmp_path / path, ignore_errors=True)
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("mine")
    assert_refused(flow(1), tmp_path, "in the way|not a folder", name="sky")


def test_a_manifest_removes_nothing_outside_its_folder(tmp_path):
    folder = tmp_path / "out"
    module = flow().export_slang(folder, name="sky")
    kept, listed = shutil.copy(module, tmp_path), manifest(folder, "sky")
    listed["files"]["../sky.slang"] = listed["files"]["sky.slang"]
    (folder / "sky.tsnn.json").write_text(json.dumps(listed))
    assert_refused(flow(1), folder, "in the way", name="sky")
    assert os.path.exists(kept)


def test_the_library_is_not_changed_under_another_export(tmp_path, monkeypatch):
    for folder, name in (("shared", "sea"), ("shared", "sky"), ("own", "sky")):
        flow().export_slang(tmp_path / folder, name=name)
    newer = {**_export._library(), "tsnn/batch.slang": b"// newer"}
    monkeypatch.setattr(_export, "_library", lambda: newer)
    assert_refused(flow(), tmp_path / "shared", "'sea' .* another version", name="sky")
    flow().export_slang(tmp_path / "own", name="sky")
    assert (tmp_path / "own/tsnn/batch.slang").read_bytes() == b"// newer"


@pytest.mark.parametrize("fault", [OSError(28, "No space left"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("exported", [False, True])
def test_a_failure_at_any_move_leaves_things_as_they_were(tmp_path, monkeypatch, fault, exported):
    folder, model, replace = tmp_path / "a" / "b", field(), os.replace
    if exported:
        flow().export_slang(folder, name="sky")
    before = contents(tmp_path)
    for failing in range(12):
        calls = iter(range(-failing, 1000))

        def fail_once(source, target, calls=calls):
            if next(calls) == 0:
                raise fault
            replace(source, target)

        monkeypatch.setattr(os, "replace", fail_once)
        with pytest.raises(tl.InputError if isinstance(fault, OSError) else KeyboardInterrupt):
            model.export_slang(folder, name="sky")
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["", "../up", "a b", "1st", "_", "a;b", "sky\n", "é", "x" * 65, "tsnn", "Core", 3]
)
def test_a_bad_name_is_refused(tmp_path, name):
    assert_refused(flow(), tmp_path, "name", name=name)


def test_two_names_for_one_type_or_file_are_refused(tmp_path):
    flow().export_slang(tmp_path, name="night_sky")
    for name in ("nightSky", "Night_Sky"):
        assert_refused(flow(), tmp_path, "too like .*'night_sky'", name=name)


def test_a_bad_model_or_folder_is_refused(tmp_path):
    assert_refused(tl.SplineFlow(), tmp_path, "not fitted")
    (tmp_path / "file").write_text("mine")
    for folder in (tmp_path / "file", tmp_path / "file" / "below", None):
        with pytest.raises(tl.InputError, match=r"not a folder|Expected the path"):
            flow().export_slang(folder)
    assert contents(tmp_path) == {"file": b"mine"}


def test_data_that_float32_cannot_hold_give_a_warning(tmp_path):
    with pytest.warns(tl.DataWarning, match="float32"):
        flow(data=banana(100) + 1e9).export_slang(tmp_path)


def test_column_names_stay_text(tmp_path):
    names = ['a\n#error "one"', "b */ ??/\u2028\r#error two \\"]
    context = pd.DataFrame({"\n#error three": ["__exported import", "\n#error four"] * 50})
    model = flow(data=pd.DataFrame(banana(100), columns=names), context=context)
    source = model.export_slang(tmp_path, name="odd").read_text()
    labels = manifest(tmp_path, "odd")["labels"]
    assert labels["columns"] == names
    assert labels["context"] == [{"\n#error three": v} for v in sorted(set(context.iloc[:, 0]))]
    assert source.isascii() and f"// columns: {json.dumps(names)}\n" in source
    header = source.partition("\nmodule exported_odd;")[0]
    assert tl.Slang(f"{header}float f(float x) {{ return x; }}").signature.name == "f"


def test_the_buffers_are_those_of_the_struct(tmp_path):
    for model in (flow(), field(), shaken_texture("cpu")[0]):
        source = model.export_slang(tmp_path, name="m").read_text()
        lines = [line for line in source.splitlines() if "public StructuredBuffer" in line]
        buffers = manifest(tmp_path, "m")["buffers"]
        assert [line.split()[-1].rstrip(";") for line in lines] == list(buffers)
        assert all(len(np.fromfile(tmp_path / file, "<u4")) for file in buffers.values())


@pytest.mark.parametrize("kind", ["Flow", "Field", "Sampler", "Texture", "Cache"])
def test_an_export_has_room_for_its_half_weights(kind, tmp_path):
    module = getattr(recipes, kind)().fitted("cpu").export_slang(tmp_path)
    halves = json.loads(module.with_suffix(".tsnn.json").read_text())["halves"]
    last, size = halves["matrices"][-1], (tmp_path / halves["file"]).stat().st_size
    assert last["offset"] + 4 * last["rows"] * last["columns"] <= size
