"""Textures as block-compressed files for engines."""

import struct

import numpy as np
import pytest
from PIL import Image

import tsnn_lab as tl
from tsnn_lab.cli import main
from tsnn_lab.data import write_dds_material

pytest.importorskip("ispc_texcomp")
BLOCK_BYTES = {80: 8, 83: 16, 95: 16, 98: 16, 99: 16}


def read_mips(path):
    """The format's number and each mip, which Pillow reads from a file of its own."""
    content = path.read_bytes()
    (height, width, _, _, count), kind = struct.unpack_from("<5I", content, 12), content[128]
    at, mips = 148, []
    for mip in range(count):
        sides = max(height >> mip, 1), max(width >> mip, 1)
        size = -(-sides[0] // 4) * -(-sides[1] // 4) * BLOCK_BYTES[kind]
        one = path.with_name("one mip")
        one.write_bytes(
            content[:12] + struct.pack("<2I", *sides) + content[20:148] + content[at:][:size]
        )
        with Image.open(one) as image:
            mips.append(np.atleast_3d(np.asarray(image)) / 255)
        at += size
    assert at == len(content)
    return kind, mips


@pytest.fixture(scope="module")
def texture():
    wall = tl.datasets.load("brick_wall", size=(96, 64))
    return tl.NeuralTexture(bits_per_texel=12, mips=True, steps=100).fit(wall, progress=False)


def test_each_map_gets_its_format_and_all_its_mips(texture, tmp_path):
    paths = texture.write_maps(tmp_path, format="dds")
    for path, (name, channels) in zip(paths, texture.maps.items(), strict=True):
        kind, mips = read_mips(path)
        assert kind == {"color": 99, "normal": 83}.get(name, 80) and len(mips) == 7
        kept = slice(2 if name == "normal" else channels)
        for mip, found in enumerate(mips):
            assert tl.metrics.psnr(found[..., kept], texture.decode(mip, name)[..., kept]) > 30
    assert 0 < texture.evaluate()["normal"]["angle, degrees"] < 20


@pytest.mark.parametrize(
    ("channels", "is_srgb", "kind", "order"),
    [
        (1, True, 99, [0, 0, 0]),
        (2, True, 99, [0, 0, 0, 1]),
        (2, False, 83, [0, 1]),
        (4, False, 98, [0, 1, 2, 3]),
    ],
)
def test_every_count_of_channels_keeps_its_places(tmp_path, channels, is_srgb, kind, order):
    pixels = np.linspace(0.5, 1, 70, dtype="f4").reshape(7, 10, 1) * np.float32(
        [0.9, 0.2, 0.6, 0.4]
    )
    [path] = write_dds_material([("a", [pixels[..., :channels]], is_srgb)], tmp_path, False)
    found, [mip] = read_mips(path)
    assert found == kind and np.abs(mip[..., : len(order)] - pixels[..., order]).max() < 0.02


def test_bright_maps_are_bc6h_and_negative_ones_are_refused(tmp_path):
    sky = np.linspace(0.2, 0.9, 192, dtype="f4").reshape(8, 8, 3)
    sky[4:, 4:] = 50
    [path] = write_dds_material([("sky", [sky], False)], tmp_path, False)
    kind, [mip] = read_mips(path)
    assert kind == 95 and np.abs(mip - sky.clip(0, 1)).max() < 0.03
    with pytest.raises(tl.InputError, match="negative"):
        write_dds_material([("b", [sky], False), ("c", [-sky], False)], tmp_path / "new", False)
    assert not (tmp_path / "new").exists()


def test_the_command_line_makes_mips_for_a_texture_that_has_none(tmp_path):
    photo = tl.datasets.load("astronaut")[80:144, 200:264]
    tl.NeuralTexture(bits_per_texel=8, steps=60).fit(photo, progress=False).save(
        tmp_path / "a.tsnn"
    )
    main(["decompress", str(tmp_path / "a.tsnn"), "-o", str(tmp_path / "maps"), "--format", "dds"])
    kind, mips = read_mips(tmp_path / "maps" / "image.dds")
    assert kind == 99 and [len(mip) for mip in mips] == [64, 32, 16, 8, 4, 2, 1]
    assert mips[-1][0, 0, :3] == pytest.approx(
        (photo**2.2).mean(axis=(0, 1)) ** (1 / 2.2), abs=0.03
    )
