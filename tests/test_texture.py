"""NeuralTexture on the files and arrays that people bring."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import tsnn_lab as tl
from tsnn_lab.data._material import map_kind, read_material
from tsnn_lab.recipes.texture._decoder import Decoder
from tsnn_lab.recipes.texture._mips import describe_maps, mip_chain

PHOTO = tl.datasets.load("astronaut")[80:144, 200:264]
WALL = tl.datasets.load("brick_wall", size=(96, 64))


def fit(source, **settings):
    return tl.NeuralTexture(**{"bits_per_texel": 8, "steps": 500, **settings}).fit(
        source, progress=False
    )


def test_the_saved_bits_are_what_is_measured(device, tmp_path):
    texture = fit(PHOTO, steps=1500, device=device)
    texture.save(tmp_path / "file")
    size, figures = (tmp_path / "file").stat().st_size, texture.evaluate()["all"]
    assert 0.95 * 64 * 64 < size == figures["bytes"] == texture.nbytes <= 64 * 64
    decoded = tl.load(tmp_path / "file", device=device).decode()
    assert decoded.dtype == np.float32 and np.array_equal(decoded, texture.decode())
    assert figures["PSNR, dB"] == pytest.approx(tl.metrics.psnr(decoded, PHOTO), abs=1e-3)
    assert figures["PSNR, dB"] > 33 and figures["SSIM"] > 0.9


@pytest.mark.parametrize(
    "shape", [(300, 451, 3), (64, 64, 16), (512, 512, 1), (1, 900, 2)], ids=str
)
@pytest.mark.parametrize("mips", [False, True])
def test_every_rate_from_the_smallest_bounds_the_file(shape, mips, monkeypatch):
    def blank(decoder, mip, part, *_):  # spares a kernel for each rate
        return np.zeros((*decoder._shape.mip_sizes[mip][::-1], part.stop - part.start), "f4")

    monkeypatch.setattr(Decoder, "decode", blank)
    image = np.random.default_rng(0).random(shape)
    with pytest.raises(tl.InputError, match="smallest rate") as refusal:
        fit(image, bits_per_texel=0.001, mips=mips, steps=0)
    least = float(re.findall(r"\d+\.\d+", str(refusal.value))[-1])
    for rate in [least + 0.05, *np.geomspace(least + 0.3, least + 7, 5), 1000]:
        reached = (
            8 * fit(image, bits_per_texel=rate, mips=mips, steps=0).nbytes / image[..., 0].size
        )
        assert reached <= rate and (reached > 0.85 * rate or not least + 1 < rate < 8)
    assert (
        fit(image, bits_per_texel=least, mips=mips, steps=0).nbytes * 8
        <= least * image[..., 0].size
    )


def test_one_texel_and_flat_channels_are_exact():
    texture = fit(np.array([[[0.25, 7.0, -1]]]), bits_per_texel=20_000, steps=5, mips=True)
    assert np.array_equal(texture.decode(), [[[0.25, 7, -1]]])
    assert texture.evaluate()["all"]["PSNR, dB"] == np.inf and texture.plot().axes


def test_target_psnr_finds_a_file_that_is_good_enough_and_not_much_better():
    texture = fit(PHOTO, bits_per_texel=None, target_psnr=31)
    assert 31 <= texture.evaluate()["all"]["PSNR, dB"] < 33.5


@pytest.fixture(scope="module")
def wall():
    return fit(WALL, bits_per_texel=12, mips=True, steps=1500)


def test_mips_are_learnt_and_reported_for_each_map(wall):
    report = wall.evaluate()
    assert wall.maps == {"color": 3, "height": 1, "normal": 3, "roughness": 1}
    assert wall.config["srgb"] == ["color"] and len(report) == 5 * 7
    assert all(row["PSNR, dB"] > 22 for row in report.values())
    assert wall.plot(map="normal", mip=2).axes[0].get_title() == "normal, original"


def decibels(texture, name):
    report = texture.evaluate()
    name = name if len(texture.maps) > 1 else "all"
    mips = range(len(texture.mip_sizes))
    return [report[name + f", mip {mip}" * bool(mip)]["PSNR, dB"] for mip in mips]


def test_every_mip_of_every_map_is_about_as_good_as_mip_0(wall):
    for name in wall.maps:
        first, *rest = decibels(wall, name)
        assert min(rest[:2]) >= first - 2 and min(rest[2:]) >= first


def test_corrections_follow_further_training_and_survive_a_file(wall, tmp_path):
    wall.save(tmp_path / "wall.tsnn")
    loaded = tl.load(tmp_path / "wall.tsnn")
    assert np.array_equal(loaded.decode(3), wall.decode(3))
    loaded.train(200, WALL, progress=False)
    assert loaded.psnr() > wall.psnr() - 1 and decibels(loaded, "height")[4] > wall.psnr()


def cut_out(mask):
    return np.dstack([mask * 0.1, mask * 0.59, mask * 0.1, mask]).astype("f4")


def mips_of(maps, name="image", alpha="test"):
    """The chain that a texture is trained on."""
    side = len(maps[name])
    sizes = [(side >> mip, side >> mip) for mip in range(side.bit_length())]
    return list(mip_chain(maps, describe_maps(maps, None, alpha), name, sizes, alpha))


def test_colour_is_filtered_in_linear_light_and_data_are_not():
    board = np.indices((4, 4)).sum(axis=0)[..., None].repeat(4, axis=2).astype("f4") % 2
    assert np.allclose(mips_of({"image": board}, alpha="data")[-1], [0.7354] * 3 + [0.5], atol=1e-4)
    assert np.allclose(mips_of({"MaskMap": board}, "MaskMap")[-1], 0.5)


MASKS = {
    "blades": np.indices((64, 64))[1] % 4 == 0,
    "speckles": np.random.default_rng(0).random((64, 64)) < 0.25,
    "leaf": np.hypot(*np.indices((64, 64)) - 30) < 18,
    "net": np.indices((64, 64)).sum(axis=0) % 4 > 0,
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_a_cut_out_keeps_its_colour_and_its_coverage(mask):
    image = cut_out(mask)
    apart = {"Leaf_Color": image[..., :3], "Leaf_Opacity": image[..., 3:]}
    separate = zip(*(mips_of(apart, name) for name in apart), strict=True)
    for mip, parts in list(zip(mips_of({"image": image}), separate, strict=True))[:-1]:
        passes = mip[..., 3] >= 0.5
        assert abs(passes.mean() - mask.mean()) <= max(0.02, 0.51 / passes.size)
        assert np.allclose(mip[passes, 1], 0.59, atol=0.005) and np.allclose(np.dstack(parts), mip)
    assert np.allclose(mips_of({"image": image}, alpha="blend")[-1][..., 3], mask.mean())


def test_an_even_alpha_stays_as_it_is():
    for alpha in (0, 0.3, 0.5, 1):
        glass = np.full((8, 8, 4), alpha, "f4")
        assert all(np.allclose(mip, alpha, atol=1e-6) for mip in mips_of({"image": glass}))


@pytest.mark.slow
def test_a_compressed_cut_out_keeps_them_too():
    texture = fit(cut_out(MASKS["speckles"]), mips=True)
    for mip in range(5):
        passes = (decoded := texture.decode(mip))[..., 3] >= 0.5
        assert abs(passes.mean() - 0.25) < 0.03 and abs(decoded[passes, 1].mean() - 0.59) < 0.02


@pytest.mark.parametrize(
    "image",
    [
        np.rint(gaussian_filter(PHOTO[..., 0], 1.5) * 65535).astype(np.uint16),
        np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8),
        MASKS["speckles"].astype("f4"),
    ],
    ids=["height", "noise", "mask"],
)
def test_more_bits_buy_more_quality_and_never_less_than_rounding(image):
    exact, last = image / (image.max() if image.dtype.kind == "f" else np.iinfo(image.dtype).max), 0
    for bits in (2, 4, 6, 8, 12, 16):
        rate = bits + 1.9  # the header of so small a file counts
        texture = fit(image, bits_per_texel=rate, steps=100)
        rounded = np.rint(exact * (2**bits - 1)) / (2**bits - 1)
        found = min(texture.psnr(), 140)
        assert found >= min(tl.metrics.psnr(rounded, exact), 140) and (found > last or found == 140)
        assert 8 * texture.nbytes <= rate * image.size
        last = found
    assert found == 140


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "colour",
            "colored_tiles_diff_1k metal_plate_diff_4k rough_wood_col_01_2k Metal032_1K-JPG_Color "
            "Lava004_2K_Emission Arm_Base_Color Arm_BaseColor.1001 hull_AlbedoTransparency "
            "hull_Specular basecolor albedo_rock DIFFUSE_MAP",
        ),
        (
            "data",
            "colored_tiles_nor_gl_1k colored_tiles_nor_dx_1k colored_tiles_arm_1k red_rough_ao_2k "
            "colored_tiles_disp_8k colored_tiles_spec_ior_1k color_anisotropy_rotation_1k "
            "Color01_1K-PNG_NormalGL Diffuser_AmbientOcclusion Color_Metalness Base_Normal_OpenGL "
            "Color_Mixed_AO Color_OcclusionRoughnessMetallic Color_MetallicSmoothness ColorMask",
        ),
        (None, "colored_tiles metal_plate arm_chair astronaut"),
    ],
)
def test_maps_are_known_by_their_names(kind, names):
    assert {name: map_kind(name, 3) for name in names.split()} == dict.fromkeys(names.split(), kind)
    assert map_kind("colored_leaf_alpha_1k", 1) == map_kind("Leaf_1K_Opacity", 1) == "opacity"


def test_channel_weights_move_quality():
    red, blue = (
        np.square(fit(PHOTO, channel_weights=weights).decode() - PHOTO).mean(axis=(0, 1))
        for weights in ([30, 1, 1], [1, 1, 30])
    )
    assert red[0] < 0.8 * blue[0] and blue[2] < 0.8 * red[2]


def test_hdr_keeps_dark_and_bright_values(tmp_path):
    light = np.exp(12 * PHOTO - 6)
    texture = fit(light, steps=1500)
    assert np.median(np.abs(np.arcsinh(texture.decode()) - np.arcsinh(light))) < 0.15
    [path] = texture.write_maps(tmp_path)
    assert path.suffix == ".exr" and np.array_equal(tl.read_image(path), texture.decode())


@pytest.mark.parametrize("bits", [8, 16])
def test_maps_are_written_and_read_back(wall, tmp_path, bits):
    paths = wall.write_maps(tmp_path / "new", bits=bits)
    assert [path.name for path in paths] == [f"{name}.png" for name in WALL]
    back = np.dstack([tl.read_image(path) for path in paths])
    assert np.abs(back - wall.decode()).max() < 0.51 / (2**bits - 1)


def test_names_stay_text_and_inside_the_folder(tmp_path):
    texture = fit({"../<b>$x_": PHOTO[..., 0], "..\\<b>$x_": PHOTO[..., 1:]}, steps=0)
    assert [path.parent for path in set(texture.write_maps(tmp_path))] == [tmp_path] * 2
    assert "<b>$" not in texture._repr_html_() + texture.evaluate()._repr_html_()
    texture.plot().canvas.draw()


@pytest.fixture
def folder(tmp_path):
    material = tmp_path / "Wall"
    material.mkdir()
    tl.write_image(material / "Wall_Color.JPG", WALL["color"])
    tl.write_image(material / "Wall_Height.png", WALL["height"], bits=16)
    tl.write_image(material / "Wall_Rough.png", WALL["roughness"].repeat(3, axis=2))
    for stray in ("Thumbs.db", "._Wall_Color.png", "notes.txt"):
        (material / stray).write_text("not an image")
    (material / "old.png").mkdir()
    return material


def test_a_folder_in_order_without_its_stray_files(folder):
    Image.new("RGB", (7, 7)).save(folder / "Wall.png")
    with pytest.warns(tl.DataWarning, match="Wall.png"):
        texture = fit(folder, steps=0)
    assert list(texture.maps.items()) == [("Wall_Color", 3), ("Wall_Height", 1), ("Wall_Rough", 1)]
    assert np.abs(texture.fitted.data["Wall_Height"] - WALL["height"]).max() < 1e-5


def test_no_image_in_a_folder_is_dropped_in_silence(folder):
    Image.fromarray((WALL["normal"] * 255).astype(np.uint8)).save(folder / "normal.dds")
    (folder / "layers.psd").write_bytes(b"8BPS")
    with pytest.warns(tl.DataWarning, match="layers.psd"):
        assert np.abs(read_material(folder)["normal"] - WALL["normal"]).max() < 1 / 255


def test_mistakes_are_named(folder, wall):
    Image.new("L", (7, 7)).save(folder / "small.png")
    mistakes = [
        (lambda: fit(folder), "Wall_Color.JPG is 96x64.*small.png is 7x7"),
        (lambda: fit(folder / "old.png"), "no maps"),
        (lambda: fit(dict.fromkeys("abcdef", PHOTO)), "16 channels.*18: a has 3"),
        (lambda: fit(np.zeros((1, 8193))), "8192"),
        (lambda: fit(PHOTO, target_psnr=30), "not both"),
        (lambda: fit(PHOTO, channel_weights=[1, 2]), "1 or 3 numbers"),
        (lambda: fit(PHOTO, channel_weights=-1), "at least 0"),
        (lambda: fit(PHOTO, alpha="cut"), "alpha must be"),
        (lambda: fit(WALL, srgb=["colour"]), "srgb names"),
        (lambda: wall.decode(map="colour"), "Did you mean 'color'"),
        (lambda: wall.decode(7), "0 to 6"),
        (lambda: fit(PHOTO, steps=0).decode(1), "mips=True"),
        (lambda: wall.sample([[0, 0]], lod=[1, 2]), "lod"),
        (lambda: wall.evaluate(PHOTO), "96x64 with 8 channels"),
    ]
    for mistake, message in mistakes:
        with pytest.raises(tl.InputError, match=message):
            mistake()


def test_many_textures_skip_what_is_done_and_pass_a_bad_one(tmp_path):
    for name in "ac":
        tl.write_image(tmp_path / f"{name}.png", PHOTO)
    (tmp_path / "b.png").write_text("damaged")

    def statuses(steps=20, **options):
        with pytest.warns(tl.TrainingWarning, match="b.png"):
            table = tl.compress_textures(
                tmp_path, tmp_path / "out", bits_per_texel=8, steps=steps, progress=False, **options
            )
        return "".join(status[0] for status in table.status)

    assert statuses() == "cfc" and statuses() == "sfs"
    assert tl.load(tmp_path / "out/a.tsnn").decode().shape == PHOTO.shape
    (tmp_path / "out/c.tsnn").write_bytes(b"TSNNLAB\ncut short")
    assert statuses() == "sfc"
    os.utime(tmp_path / "out/c.tsnn", (0, 0))
    tl.write_image(tmp_path / "a.png", PHOTO[::-1], overwrite=True)
    os.utime(tmp_path / "a.png", (0, 0))
    assert statuses() == "cfs"
    with ThreadPoolExecutor(2) as pool:
        assert statuses(steps=21, executor=pool) == "cfc"
    with pytest.raises(tl.InputError, match="name of its own"):
        tl.compress_textures(["x/a.png", "y/A.jpg"], tmp_path)


def test_another_array_of_the_same_name_is_not_skipped(tmp_path):
    settings = {"bits_per_texel": 8, "steps": 0, "progress": False}
    images = PHOTO, PHOTO.copy(), PHOTO[::-1]
    found = [tl.compress_textures({"a": x}, tmp_path, **settings).status["a"] for x in images]
    assert found == ["compressed", "skipped", "compressed"]


def test_a_dask_cluster_compresses(dask_executor, tmp_path):
    settings = {"bits_per_texel": 8, "steps": 20, "device": "cpu", "progress": False}
    sources = {"one": PHOTO, "two": PHOTO[::-1]}
    table = tl.compress_textures(sources, tmp_path, executor=dask_executor, **settings)
    for name, image in sources.items():
        decoded = tl.load(table.path[name], device="cpu").decode()
        assert tl.metrics.psnr(decoded, image) == pytest.approx(table.psnr[name], abs=1e-3)


def test_the_other_codecs_really_run(wall):
    curves = {
        line.get_color(): line.get_xydata() for line in tl.plot.rate_distortion(WALL, wall).lines
    }
    ours, *others = curves.values()
    assert ours[0, 1] == pytest.approx(wall.evaluate()["all"]["PSNR, dB"], abs=1e-3) and others
    for curve in others:
        assert (np.diff(curve, axis=0) > 0).all() and curve[-1, 1] > 28


def test_ssim_matches_scikit_image():
    reference = pytest.importorskip("skimage.metrics").structural_similarity
    noisy = PHOTO + np.random.default_rng(0).normal(0, 0.05, PHOTO.shape)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    expected = reference(PHOTO.astype(float), noisy, data_range=1, **options)
    assert tl.metrics.ssim(PHOTO, noisy) == pytest.approx(expected, abs=1e-6)
    assert tl.metrics.ssim(255 * PHOTO, 255 * noisy, peak=255) == pytest.approx(expected, abs=1e-6)


def test_flip_grows_with_the_error_and_is_optional(wall, monkeypatch):
    pytest.importorskip("flip_evaluator")
    none, some, more = (tl.metrics.flip(PHOTO, PHOTO * gain) for gain in (1, 0.9, 0.5))
    assert 0 == none < some < more < 1
    monkeypatch.setitem(sys.modules, "flip_evaluator", None)
    assert "FLIP" not in wall.evaluate()["color"]
    with pytest.raises(ImportError, match="pip install"):
        tl.metrics.flip(PHOTO, PHOTO)


def with_normals():
    """Maps of the sizes that the wall's kernels have, and the DirectX twin of their normal map."""
    maps = dict(tl.datasets.load("brick_wall", size=(96, 64)))
    normals = np.rint(maps.pop("normal") * 255) / 255
    twin = normals * (1, -1, 1) + (0, 1, 0)
    return {**maps, "NormalGL": normals}, twin


@pytest.mark.parametrize("rate", [12, pytest.param(40, marks=pytest.mark.slow)])
def test_a_directx_twin_costs_no_bits(device, rate, tmp_path):
    maps, twin = with_normals()
    settings = {"bits_per_texel": rate, "mips": True, "steps": 90, "device": device}
    alone = tl.NeuralTexture(**settings).fit(maps, progress=False)
    both = tl.NeuralTexture(**settings).fit({"NormalDX": twin, **maps}, progress=False)
    assert both.config["twins"] == {"NormalDX": "NormalGL"} and both.maps["NormalDX"] == 3
    assert both.config["bits"][0] == alone.config["bits"][0] and both.nbytes <= rate * 96 * 64 / 8
    assert both.evaluate()["NormalGL"]["PSNR, dB"] > alone.evaluate()["NormalGL"]["PSNR, dB"] - 1
    both.save(tmp_path / "both.tsnn")
    loaded = tl.load(tmp_path / "both.tsnn", device=device)
    for mip in (0, 2):
        mirrored = loaded.decode(mip, "NormalGL") * (1, -1, 1) + (0, 1, 0)
        assert np.abs(loaded.decode(mip, "NormalDX") - mirrored).max() < 1e-5
        assert np.array_equal(loaded.decode(mip), both.decode(mip))


def test_a_normal_map_is_a_twin_only_if_nothing_that_was_asked_for_is_lost():
    maps, twin = with_normals()
    noisy = (twin + np.random.default_rng(0).normal(0, 0.004, twin.shape)).clip(0, 1)

    def is_twin(other, **settings):
        texture = tl.NeuralTexture(steps=0, device="cpu", **settings)
        return bool(texture.prepare({**maps, "NormalDX": other}).config["twins"])

    assert is_twin(twin, bits_per_texel=60) and is_twin(noisy, bits_per_texel=6)
    assert not is_twin(noisy, bits_per_texel=60)
    assert not is_twin(maps["NormalGL"], bits_per_texel=6)
    assert not is_twin(np.roll(twin, 5, axis=0), bits_per_texel=6)
