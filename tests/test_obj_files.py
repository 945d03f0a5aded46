"""OBJ and MTL files as they are found."""

import numpy as np
import pytest

import tsnn_lab as tl
from tsnn_lab.render import _obj

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
OBJ = f"mtllib lamp.mtl\n{SQUARE}usemtl warm lamp\nf 1 2 3 4\n"
MTL = "newmtl warm lamp\nKd 0.5 0.25 0 # orange\nKe 3 2 1\n"


@pytest.fixture
def load(tmp_path):
    def load(obj=OBJ, mtl=MTL, encoding="utf-8"):
        (tmp_path / "lamp.mtl").write_bytes(mtl.encode(encoding))
        (tmp_path / "scene.obj").write_bytes(obj.encode(encoding))
        return tl.Scene.from_obj(tmp_path / "scene.obj")

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f 1 2 3 4", "f -4 -3 -2 -1"),
        ("f 1 2 3 4", "vt 0 0\nvn 0 0 1\nf 1/1/1 2/1/1 3//1 4/1"),
        ("f 1 2 3 4", "f 1 2 \\\n 3 4 # a quad"),
        ("f 1 2 3 4", "f 1 2 3 4\nf 2 3 1\nf 1 1 2\nf 1 2\nl 1 2\ns off\ng a b"),
        ("lamp.mtl", "C:\\art\\LAMP.MTL"),
        ("lamp.mtl", "scenes/lamp.mtl"),
        ("lamp.mtl", "absent.mtl lamp.mtl"),
        ("v 1 1 0", "\tv\t1,0  1e0 0 0.2 0.3 0.4"),
        ("\n", "\r\n"),
        ("\n", "\r"),
    ],
)
def test_other_spellings_give_the_same_image(load, old, new):
    expected = load().render(8, 1, seed=0)
    scene = load(OBJ.replace(old, new))
    assert expected.max() == 3 and np.array_equal(scene.render(8, 1, seed=0), expected)
    assert "2 triangles" in repr(scene)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_encodings(load, encoding):
    scene = load(OBJ.replace("warm", "tiède"), MTL.replace("warm", "tiède"), encoding)
    assert scene.meshes["tiède lamp"].material == tl.Material((0.5, 0.25, 0), 0, 0.5, (3, 2, 1))


def test_a_concave_polygon_keeps_its_area(load):
    outline = [(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 0)]
    obj = "".join(f"v {x} {y} 0\n" for x, y in outline) + "usemtl warm lamp\nf 1 2 3 4 5 6"
    [mesh] = load("mtllib lamp.mtl\n" + obj).meshes.values()
    a, b, c = np.moveaxis(mesh.vertices[mesh.faces], 1, 0)
    areas = np.cross(b - a, c - a)[:, 2] / 2
    assert areas.min() >= 0 and areas.sum() == 3


def test_a_shiny_material_never_adds_light(load):
    [mesh] = load(mtl=MTL + "Kd 0.8\nKs 0.8\nNs 198").meshes.values()
    assert mesh.material.diffuse == mesh.material.specular == (0.5, 0.5, 0.5)
    assert mesh.material.roughness**2 == pytest.approx(0.1)


def test_what_is_missing_is_named(load):
    with pytest.warns(tl.DataWarning) as caught:
        scene = load(OBJ.replace("lamp.mtl", "lost.mtl"))
    first, second = (str(warning.message) for warning in caught)
    assert "'warm lamp'" in first and "lost.mtl" in first and "no light" in second
    assert not scene.render(4, 1).any()
    with pytest.warns(tl.DataWarning, match="texture maps"):
        load(mtl=MTL + "map_Kd wood.png")


@pytest.mark.parametrize(
    ("obj", "mtl", "message"),
    [
        (OBJ + "f 1 2 9", MTL, "line 8: the face names vertex 9, but 4"),
        (OBJ + "f 0 1 2", MTL, "vertex 0"),
        (OBJ + "f 1 2 x", MTL, "'x' is not"),
        (OBJ + "v 1 nan 2", MTL, "line 8: v needs 3 finite"),
        (OBJ, MTL + "Kd -1 0 0", "lamp.mtl, line 4"),
        (SQUARE, MTL, "no faces"),
        (OBJ + "f 1 2 3\n" * 9, MTL, "over 10 triangles"),
    ],
)
def test_faults_are_located(load, monkeypatch, obj, mtl, message):
    monkeypatch.setattr(_obj, "MAX_TRIANGLES", 10)
    with pytest.raises(tl.InputError, match=message):
        load(obj, mtl)
