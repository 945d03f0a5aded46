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
    def load(obj=OBJ, mtl=MTL, encoding="utf-8", **options):
        (tmp_path / "lamp.mtl").write_bytes(mtl.encode(encoding))
        (tmp_path / "scene.obj").write_bytes(obj.encode(encoding))
        return tl.Scene.from_obj(tmp_path / "scene.obj", **options)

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


@pytest.mark.parametrize(("corners", "turn"), [(6, 1), (6, -1), (1200, 1), (1200, -1)])
@pytest.mark.parametrize("axis", range(3))
def test_a_concave_polygon_keeps_its_area_and_its_front(load, corners, turn, axis):
    angles, radii = turn * np.arange(corners) * 2 * np.pi / corners, np.resize([3, 1], corners)
    star = np.roll(radii * [0 * angles, np.cos(angles), np.sin(angles)], axis, axis=0)
    obj = "".join(f"v {x} {y} {z}\n" for x, y, z in star.T)
    face = "f " + " ".join(map(str, range(-corners, 0)))
    [mesh] = load(obj + face, environment=1).meshes.values()
    a, b, c = np.moveaxis(mesh.vertices[mesh.faces], 1, 0)
    areas = turn * np.cross(b - a, c - a)[:, axis] / 2
    assert areas.min() >= 0
    assert areas.sum() == pytest.approx(1.5 * corners * np.sin(2 * np.pi / corners))


def test_negative_indices_count_from_where_they_stand(load):
    obj = "".join(f"v 0 0 {z}\nv 1 0 {z}\nv 0 1 {z}\nf -3 -2 -1\n" for z in (0, 5))
    assert load(obj, environment=1).bounds[2].tolist() == [0, 5]


BLENDER = "# Blender 4.2.0 MTL File: 'None'\n"


@pytest.mark.parametrize(
    ("header", "lines", "diffuse", "specular", "roughness"),
    [
        ("", "Kd 0.8 0 0|Ks 0.5 0.5 0.5|Ns 250|Ka 1 1 1|Ni 1.5|illum 2", (0.768, 0, 0), 0.04, 0.5),
        ("", "Kd 0.25 0 0|Ks 0.5", (0.24, 0, 0), 0.04, 0.5),
        (BLENDER, "Kd 0.5|Ks 0.25|Ns 810", 0.49, 0.02, 0.1),
        ("", "Kd 0.9 0.6 0.1|Ks 0.5|illum 3|Pm 1|Pr 0.2|Ps 0|Pc 0", 0, (0.9, 0.6, 0.1), 0.2),
        (BLENDER, "Kd 0.9 0.6 0.1|Ks 0.5|Ka 1 1 1|illum 3", 0, (0.9, 0.6, 0.1), 0.5),
        (BLENDER, "Kd 1|Ks 0.5|Ka 0.5 0.5 0.5|illum 3", 0.48, 0.52, 0.5),
        ("", "Kd 1|Ks 1|Tf 1 1 1|Tr 0|illum 2", 0.92, 0.08, 0.5),
        ("", "Kd 0.2|Ks 0.7|Ns 510", 0.2, 0.7, 0.25),
        ("", "Ka 0.01|Kd 0.01|Ks 0.95|illum 5", 0.01, 0.95, 0.5),
        ("", "Kd 0.8|Ks 0.8 0.4 0", 0.5, (0.5, 0.25, 0), 0.5),
        ("", "Kd 0.5|Ks 0.5|illum 1", 0.5, 0, 0.5),
        ("", "Kd 0.5|Tf 1 1 1|Ni 1|illum 4", 0.5, 0, 0.5),
    ],
)
def test_materials_mean_what_their_exporter_meant(
    load, header, lines, diffuse, specular, roughness
):
    [mesh] = load(mtl=header + MTL + lines.replace("|", "\n")).meshes.values()
    found = mesh.material
    assert np.allclose(found.diffuse, diffuse) and np.allclose(found.specular, specular)
    assert found.roughness == pytest.approx(roughness)


def test_blenders_default_red_renders_red(load):
    camera = tl.Camera((0.5, 0.5, 1), (0.5, 0.5, 0), 20)
    scene = load(mtl=MTL + "Kd 0.8 0 0\nKs 0.5 0.5 0.5\nKe 0", camera=camera, environment=1)
    assert np.allclose(scene.render(8, 64, seed=0).mean(axis=(0, 1)), (0.8, 0.04, 0.04), atol=0.03)


@pytest.mark.parametrize(
    ("lines", "glass", "opacity"),
    [
        ("illum 7", 1, 1),
        ("illum 4\nNi 1.5\nTf 1 1 1\nd 0.1", 1, 1),
        ("Pm 0\nTf 1 1 1", 1, 1),
        ("d 0.25", 0, 0.25),
        ("Tr 0.25", 0, 0.75),
    ],
)
def test_glass_and_transparency(load, lines, glass, opacity):
    own = load(mtl=MTL + lines).meshes["warm lamp"].material
    assert (own.transmission, own.opacity, own.emission) == (glass, opacity, (3, 2, 1))


@pytest.mark.parametrize(("options", "turns"), [("", 0), ("-bm 1 -o 0.5 0.5 0 -s 1 1 1", 2)])
def test_a_map_is_upright_and_found_in_any_folder(load, tmp_path, options, turns):
    tl.write_image(tmp_path / "warm glow.png", [[1.0, 0], [0, 0]])
    corners = "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4"
    mtl = f"{MTL}map_Ke {options} C:\\art\\Warm Glow.png"
    scene = load(
        OBJ.replace("f 1 2 3 4", corners), mtl, camera=tl.Camera((0.5, 0.5, 0.5), (0.5, 0.5, 0), 90)
    )
    image = np.rot90(scene.render(2, 2000, seed=0)[..., 0], turns)
    assert np.allclose(image, 3 * np.outer([0.75, 0.25], [0.75, 0.25]), atol=0.05)


@pytest.mark.parametrize(("lines", "named"), [("Pc 1", "a clear coat"), ("Ps 0.5", "sheen")])
def test_what_cannot_be_shown_is_refused_unless_it_is_unused_or_replaced(load, lines, named):
    with pytest.raises(tl.InputError, match=f"'warm lamp' needs {named}"):
        load(mtl=MTL + lines)
    assert list(load(mtl=f"{MTL}newmtl unused\n{lines}").meshes) == ["warm lamp"]
    lamp = tl.Material(emission=1)
    assert load(mtl=MTL + lines, materials={"warm lamp": lamp}).meshes["warm lamp"].material == lamp


def test_what_is_missing_is_named(load):
    with pytest.warns(tl.DataWarning) as caught:
        scene = load(OBJ.replace("lamp.mtl", "lost.mtl"))
    first, second = (str(warning.message) for warning in caught)
    assert "'warm lamp'" in first and "lost.mtl" in first and "no light" in second
    assert not scene.render(4, 1).any()
    with pytest.warns(tl.DataWarning, match="texture maps"):
        load(mtl=MTL + "map_Kd wood.png")
    with pytest.warns(tl.DataWarning, match="vertex colours"):
        load(SQUARE + "v 0 0 1 1 0 0\nf 1 2 5", environment=1)


@pytest.mark.parametrize(
    ("obj", "mtl", "message"),
    [
        (OBJ + "f 1 2 9", MTL, "line 8: the face names vertex 9, but 4"),
        (OBJ + "f 0 1 2", MTL, "vertex 0"),
        (OBJ + "f 1 2 x", MTL, "'x' is not"),
        (OBJ + "v 1 nan 2", MTL, "line 8: v needs 3 finite"),
        (OBJ, MTL + "Kd -1 0 0", "lamp.mtl, line 4"),
        (OBJ + "surf 0 1 0 1 1 2 3 4", MTL, "line 8: the renderer has no free-form"),
        (SQUARE, MTL, "no faces"),
        (OBJ + "f 1 2 3\n" * 9, MTL, "over 10 triangles"),
    ],
)
def test_faults_are_located(load, monkeypatch, obj, mtl, message):
    monkeypatch.setattr(_obj, "MAX_TRIANGLES", 10)
    with pytest.raises(tl.InputError, match=message):
        load(obj, mtl)
