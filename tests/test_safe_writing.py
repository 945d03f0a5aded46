"""Nothing that we write replaces a source, a read-only file or a file of another kind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TESTS
from test_foreign_files import minidxnn_file

import tsnn_lab as tl
from tsnn_lab.base._files import IMAGE, save_files

GREY, WHITE = np.full((8, 8), 0.5), np.ones((8, 8))


@pytest.fixture(autouse=True, params=["attributes", "state folder"])
def folder(request, tmp_path, monkeypatch):
    """An empty working folder, on a file system with extended attributes and on one without."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if request.param == "state folder":
        monkeypatch.delattr(os, "setxattr", raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(message, write, *arguments, **options):
    before = contents()
    with pytest.raises(tl.InputError, match=message):
        write(*arguments, **options)
    assert contents() == before


def writers():
    minidxnn_file(Path("net.bin"), 2)
    return [
        tl.load(TESTS / "fixtures/flow-v1.tsnn").save,
        tl.NeuralField.from_minidxnn("net.bin").to_minidxnn,
        lambda path, **options: tl.write_image(path, GREY, **options),
    ]


def test_a_writer_replaces_only_its_own_kind():
    Image.new("L", (4, 4)).save("theirs.png")
    for i, write in enumerate(writers()):
        Path(f"{i}.png").touch()
        write(f"{i}.png")
        write(f"{i}.png")
    for i, write in enumerate(writers()):
        for other in {"theirs", "0", "1", "2"} - {str(i)}:
            refused(f"{other}.png: the file that is there .* overwrite=True", write, f"{other}.png")
        shutil.copyfile("theirs.png", "spare.png")
        write("spare.png", overwrite=True)
        assert Path("spare.png").read_bytes() == Path(f"{i}.png").read_bytes()


def test_a_read_only_file_is_never_replaced():
    for i, write in enumerate(writers()):
        write(f"{i}.png")
        os.chmod(f"{i}.png", 0o444)
        refused("read-only", write, f"{i}.png", overwrite=True)
    flow = tl.load(TESTS / "fixtures/flow-v1.tsnn")
    flow.export_slang("shader", name="model").chmod(0o444)
    other = tl.NeuralField.from_minidxnn("net.bin")
    refused("model.slang: it is read-only", other.export_slang, "shader", name="model")


def test_our_image_is_replaced_until_it_is_edited():
    tl.write_image("out.png", GREY)
    tl.read_image("out.png")
    tl.write_image("out.png", WHITE)
    assert tl.read_image("out.png").min() == 1
    Image.new("L", (4, 4)).save("out.png")
    refused("could be an original", tl.write_image, "out.png", GREY)


def test_our_image_is_kept_once_another_process_has_used_it():
    tl.write_image("out.png", GREY)
    use = "import os, tsnn_lab as tl; tl.datasets.from_image('out.png', 5)"
    subprocess.run(
        [sys.executable, "-c", use], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    tl.write_image("out.png", GREY)  # the same bytes, so nothing is lost
    refused("used as a source", tl.write_image, "out.png", WHITE)
    if os.name == "posix":  # On Windows a link takes a privilege.
        os.symlink("out.png", "link.png")
        refused("used as a source", tl.write_image, "link.png", WHITE)


def test_a_loaded_texture_keeps_the_originals():
    texture = tl.load(TESTS / "fixtures/texture-v1.tsnn")
    paths = texture.write_maps("maps")
    assert texture.write_maps("maps", bits=16) == paths
    tl.write_image(paths[-1], GREY, overwrite=True)
    refused("could be an original", texture.write_maps, "maps")
    texture.write_maps("maps", overwrite=True)
    assert tl.read_image(paths[-1]).shape[:2] == texture.decode().shape[:2]


def test_a_refusal_comes_before_any_file_of_a_set():
    Path("b.tsnn").write_text("notes")
    refused("b.tsnn", save_files, {Path("a.tsnn"): [b"a"], Path("b.tsnn"): [b"b"]}, IMAGE)
    refused("not a tsnn-lab model", tl.compress_textures, {"a": GREY, "b": WHITE}, ".")
