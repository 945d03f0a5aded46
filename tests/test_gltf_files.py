"""glTF and GLB files."""

import json

import numpy as np
import pytest
from gltf import Gltf
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import tsnn_lab as tl

FRONT = tl.Camera((0, 0, 1), (0, 0, 0), 90)
CORNERS = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
QUARTERS = [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (188, 188, 188)]]


@pytest.fixture
def load(tmp_path):
    return lambda file, *more, **options: tl.Scene.from_file(
        file.write(tmp_path / "a.glb"), *more, **options
    )


def glowing(texture=None, **more):
    own = {"emissiveFactor": [1, 1, 1], "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]}}
    return own | ({"emissiveTexture": texture} if texture else {}) | more


@pytest.mark.parametrize("suffix", [".glb", ".gltf"])
def test_nodes_instances_cameras_and_lights_are_placed(tmp_path, suffix):
    file, turn = Gltf(), Rotation.from_rotvec([0.3, -0.5, 0.8])
    mesh, lights = (
        file.square(),
        [{"type": "spot", "intensity": 3, "color": [1, 0.5, 0], "spot": {}}],
    )
    file["extensions"] = {"KHR_lights_punctual": {"lights": lights}}
    shifted = np.eye(4)
    shifted[:3, 3] = 0, 0, 2
    children = [
        file.add("nodes", name="tile", mesh=mesh, matrix=shifted.T.ravel().tolist()),
        file.add("nodes", name="tile", mesh=mesh),
        file.add("nodes", name="torch", extensions={"KHR_lights_punctual": {"light": 0}}),
        file.add("nodes", camera=file.add("cameras", type="perspective", perspective={"yfov": 1})),
    ]
    place = {"translation": [1, 2, 3], "rotation": turn.as_quat().tolist(), "scale": [2, 2, 2]}
    file.add("nodes", name="not in the scene", mesh=mesh)
    file.add("scenes", nodes=[file.add("nodes", children=children, **place)])
    scene = tl.Scene.from_file(file.write(tmp_path / f"a{suffix}"))
    assert list(scene.meshes) == ["tile", "tile 2"] and scene.environment is None
    expected = turn.apply(2.0 * (CORNERS + np.array([0, 0, 2]))) + np.array([1, 2, 3])
    assert np.allclose(scene.meshes["tile"].vertices, expected)
    light, camera, ahead = scene.lights["torch"], scene.camera, turn.apply([0, 0, -1])
    assert np.allclose([light.position, light.direction], [(1, 2, 3), ahead])
    assert light.intensity == (3, 1.5, 0) and light.cone == pytest.approx((0, 45))
    gaze = np.subtract(camera.target, camera.eye)
    assert np.allclose(gaze / np.linalg.norm(gaze), ahead) and camera.fov == np.degrees(1)


def test_a_texture_is_upright_srgb_and_follows_its_transform(load, device):
    def picture(transform, **sampler):
        file = Gltf()
        texture = file.texture(QUARTERS, magFilter=9728, **sampler)
        texture["extensions"] = {"KHR_texture_transform": transform}
        file.add("nodes", mesh=file.square(glowing(texture)))
        return load(file, FRONT).render(2, 1, seed=0, device=device)

    plain = picture({})
    assert np.allclose(plain, [[(1, 0, 0), (0, 1, 0)], [(0, 0, 1), [0.503] * 3]], atol=1e-3)
    assert np.array_equal(picture({"offset": [0.5, 0]}), plain[:, ::-1])
    assert np.array_equal(picture({"offset": [0.5, 0]}, wrapS=33071), plain[:, [1, 1]])
    assert np.array_equal(picture({"offset": [0, 1]}, wrapT=33648), plain[::-1])
    assert np.array_equal(picture({"rotation": np.pi / 2}), np.rot90(plain, -1))


def test_a_texture_of_any_width_repeats_to_the_left(load, device):
    file = Gltf()
    texture = file.texture([[(255, 0, 0), (0, 255, 0), (0, 0, 255)]], magFilter=9728)
    texture["extensions"] = {"KHR_texture_transform": {"offset": [-2, 0]}}
    file.add("nodes", mesh=file.square(glowing(texture)))
    image = load(file, FRONT).render(3, 1, seed=0, device=device)
    assert np.array_equal(image[1], np.eye(3))


@pytest.mark.parametrize(
    ("node", "more", "seen"),
    [
        ({}, {}, 1),
        ({"scale": [-1, 1, 1]}, {}, 1),
        ({"rotation": [0, 1, 0, 0]}, {}, 0),
        ({"rotation": [0, 1, 0, 0]}, {"doubleSided": True}, 1),
    ],
)
def test_a_lamp_shines_from_its_front_even_in_a_mirror(load, node, more, seen):
    file = Gltf()
    file.add("nodes", mesh=file.square(glowing(**more)), **node)
    assert load(file, FRONT).render(2, 1, seed=0).mean() == seen


@pytest.mark.parametrize(
    ("mode", "seen"), [("OPAQUE", (1, 1)), ("MASK", (0, 1)), ("BLEND", (0.2, 0.8))]
)
def test_alpha_modes(load, device, mode, seen):
    file = Gltf()
    texture = file.texture([[(0, 0, 0, 51), (0, 0, 0, 204)]], magFilter=9728)
    material = glowing(alphaMode=mode, pbrMetallicRoughness={"baseColorTexture": texture})
    file.add("nodes", mesh=file.square(material))
    image = load(file, FRONT).render(2, 1000, seed=0, device=device)
    assert image.mean(axis=(0, 2)) == pytest.approx(seen, abs=0.03)


def test_strides_sparse_arrays_strips_morphs_skins_and_instancing(load):
    file = Gltf()
    woven = np.c_[CORNERS[[0, 1, 3, 2]] * 32767, np.zeros((4, 3))].astype("i2")
    points = {"componentType": 5122, "count": 4, "type": "VEC3", "normalized": True}
    points = file.add("accessors", bufferView=file.view(woven.tobytes(), byteStride=12), **points)
    sparse = {
        "count": 1,
        "indices": {"bufferView": file.view(bytes([3])), "componentType": 5121},
        "values": {"bufferView": file.view(np.array([0, 0, 4], "f4").tobytes())},
    }
    lift = file.add("accessors", componentType=5126, count=4, type="VEC3", sparse=sparse)
    part = {"attributes": {"POSITION": points}, "mode": 5, "targets": [{"POSITION": lift}]}
    copies = {"attributes": {"TRANSLATION": file.array([(0, 0, 0), (5, 0, 0)])}}
    mesh = file.add("meshes", primitives=[part], weights=[0.25])
    file.add("nodes", name="strip", mesh=mesh, extensions={"EXT_mesh_gpu_instancing": copies})
    joints = [file.add("nodes"), file.add("nodes", translation=[0, 0, 8])]
    bones = {"JOINTS_0": file.array([(0, 1, 0, 0)] * 4, "u1")}
    bones["WEIGHTS_0"] = file.array([(1 - w, w, 0, 0) for w in (0, 0, 0.5, 1)])
    file.add("nodes", name="skin", mesh=file.square(**bones), skin=file.add("skins", joints=joints))
    strip, skin = load(file).meshes.values()
    assert strip.faces.tolist() == [[0, 1, 2], [1, 3, 2], [4, 5, 6], [5, 7, 6]]
    assert strip.vertices[[3, 7]].tolist() == [[1, 1, 1], [6, 1, 1]]
    assert skin.vertices[:, 2].tolist() == [0, 0, 4, 8]


def test_materials_keep_their_numbers_and_an_unlit_file_gets_a_sky(load):
    file, extensions = (
        Gltf(),
        {
            "KHR_materials_transmission": {"transmissionFactor": 1},
            "KHR_materials_ior": {"ior": 1.33},
            "KHR_materials_volume": {
                "thicknessFactor": 1,
                "attenuationDistance": 2,
                "attenuationColor": [1, 0.5, 0.25],
            },
            "KHR_materials_clearcoat": {"clearcoatFactor": 0},
        },
    )
    file.add("nodes", mesh=file.square({"extensions": extensions}))
    scene = load(file)
    [own] = (mesh.material for mesh in scene.meshes.values())
    assert (own.transmission, own.ior, own.solid, own.metallic) == (1, 1.33, True, 1)
    assert np.exp(-2 * np.array(own.absorption)) == pytest.approx([1, 0.5, 0.25])
    assert scene.environment.image.mean() == 1


def test_what_cannot_be_shown_is_named_and_can_be_replaced(load):
    file, coat = Gltf(), {"KHR_materials_clearcoat": {"clearcoatFactor": 1}}
    file.add("nodes", name="car", mesh=file.square({"name": "paint", "extensions": coat}))
    with pytest.raises(tl.InputError, match="'paint' needs KHR_materials_clearcoat"):
        load(file)
    assert load(file, materials={"paint": tl.Material(0.1)}).meshes["car"].material == tl.Material(
        0.1
    )
    with pytest.raises(tl.InputError, match="Did you mean 'paint'"):
        load(file, materials={"pant": tl.Material()})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.update(extensionsRequired=["KHR_draco_mesh_compression"]), "KHR_draco"),
        (lambda f: f["meshes"][0]["primitives"][0].update(mode=1), "points or lines"),
        (lambda f: f["nodes"][0].update(children=[0]) or f.add("scenes", nodes=[0]), "ancestor"),
        (lambda f: f["accessors"][2].update(count=10**12), "limits are"),
        (lambda f: f["accessors"][0].update(count=10**12), "the limit"),
        (lambda f: f["accessors"][0].update(count=99), "damaged"),
        (lambda f: f.add("nodes", camera=f.add("cameras", type="orthographic")), "orthographic"),
        (lambda f: f.pop("nodes"), "no mesh"),
    ],
)
def test_bad_files_are_refused(load, change, message):
    file = Gltf()
    file.add("nodes", mesh=file.square())
    change(file)
    with pytest.raises(tl.InputError, match=message):
        load(file)


def test_linked_files_are_found_beside_it_and_never_fetched(tmp_path):
    file, path = Gltf(), tmp_path / "a.gltf"
    file.add("nodes", mesh=file.square())
    (tmp_path / "my data.bin").write_bytes(file.content)

    def linked(uri):
        text = json.dumps({**file, "buffers": [{"uri": uri, "byteLength": len(file.content)}]})
        path.write_text(text, encoding="utf-8-sig")
        return tl.Scene.from_file(path)

    assert linked("my%20data.bin").bounds.tolist() == [[-1, 1], [-1, 1], [0, 0]]
    for uri, message in (("gone.bin", "not there"), ("https://example.invalid/a", "beside it")):
        with pytest.raises(tl.InputError, match=message):
            linked(uri)


@given(st.data())
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, data):
    file, path = Gltf(), tmp_path_factory.mktemp("damaged") / "a.glb"
    file.add("nodes", mesh=file.square(glowing(file.texture(QUARTERS))))
    content = bytearray(file.write(path).read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content[: data.draw(st.sampled_from([None, None, 3, 500]))])
    try:
        assert tl.Scene.from_file(path, environment=1).tables["triangleCount"] <= 2
    except tl.InputError as error:
        assert "a.glb" in str(error) or "no triangle" in str(error)
