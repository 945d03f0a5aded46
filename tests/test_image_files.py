import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import tsnn_lab as tl
from tsnn_lab.data._image import as_image, read_image, write_image


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max + 1, size=shape, dtype=dtype)


def png(width, height, depth, channels, rows, extra=()):
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)
    body = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [b"IHDR" + header, *extra, b"IDAT" + body, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def deep_png(values, extra=()):
    height, width, channels = values.shape
    return png(width, height, 16, channels, [row.astype(">u2").tobytes() for row in values], extra)


def hdr(width, height, body):
    return b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (height, width) + body


def exr(planes, size=None):
    """An uncompressed float32 OpenEXR file from planes by name."""
    names = sorted(planes)
    height, width = planes[names[0]].shape
    window = struct.pack("<4i", 0, 0, *(side - 1 for side in size or (width, height)))
    channels = b"".join(name.encode() + struct.pack("<x4i", 2, 0, 1, 1) for name in names) + b"\0"
    attributes = [
        (b"channels\0chlist", channels),
        (b"compression\0compression", b"\0"),
        (b"dataWindow\0box2i", window),
        (b"displayWindow\0box2i", window),
        (b"lineOrder\0lineOrder", b"\0"),
        (b"pixelAspectRatio\0float", struct.pack("<f", 1)),
        (b"screenWindowCenter\0v2f", bytes(8)),
        (b"screenWindowWidth\0float", struct.pack("<f", 1)),
    ]
    head = b"".join(key + struct.pack("<xi", len(value)) + value for key, value in attributes)
    head = b"\x76\x2f\x31\x01\2\0\0\0" + head + b"\0"
    rows = [
        struct.pack("<2i", y, 4 * width * len(names))
        + b"".join(planes[name][y].astype("<f4").tobytes() for name in names)
        for y in range(height)
    ]
    offsets = len(head) + 8 * height + len(rows[0]) * np.arange(height)
    return head + offsets.astype("<u8").tobytes() + b"".join(rows)


@pytest.fixture
def read(tmp_path):
    def read(content, name="image", **options):
        if isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            content.save(tmp_path / name, **options)
        image = read_image(tmp_path / name)
        assert (image.dtype, image.ndim) == (np.float32, 3)
        return image

    return read


def assert_close(found, expected, atol=1e-7):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=atol, rtol=0)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif"])
@pytest.mark.parametrize("shape", [(1, 1), (300, 451), (3, 5, 2), (3, 5, 3), (3, 5, 4)])
def test_eight_bit_images_keep_their_channels(read, name, shape):
    assert_close(read(Image.fromarray(noise(*shape)), name), np.atleast_3d(noise(*shape)) / 255)


@pytest.mark.parametrize("name", ["a.ppm", "a.bmp", "a.tga"])
def test_other_formats(read, name):
    assert_close(read(Image.fromarray(noise(3, 5, 3)), name), noise(3, 5, 3) / 255)


def test_palettes_bilevel_and_cmyk_become_colours(read):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([255, 0, 0, 0, 0, 255])
    assert read(image, "a.png").tolist() == [[[1, 0, 0], [0, 0, 1]]]
    assert read(image, "a.png", transparency=1).tolist() == [[[1, 0, 0, 1], [0, 0, 1, 0]]]
    assert read(Image.fromarray(np.array([[True, False]])), "a.png").tolist() == [[[1], [0]]]
    cyan = read(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "a.JPG")
    assert_close(cyan, np.tile([0, 1, 1], (8, 8, 1)), atol=0.02)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("extra", [(), [b"gAMA" + struct.pack(">I", 100_000)]])
def test_sixteen_bit_png_keeps_its_depth(read, channels, extra):
    values = noise(3, 5, channels, dtype=np.uint16)
    assert_close(read(deep_png(values, extra)), values / 65535)


@pytest.mark.parametrize(("magic", "channels"), [(b"P5", 1), (b"P6", 3)])
@pytest.mark.parametrize("white", [1023, 65535])
def test_deep_ppm_keeps_its_depth(read, magic, channels, white):
    values = noise(3, 5, channels, dtype=np.uint16) & white
    content = magic + b"\n# 7 8\n5 3\n%d\n" % white + values.astype(">u2").tobytes()
    assert_close(read(content), values / white, atol=1e-5)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(read, tmp_path, name, orientation):
    image = Image.fromarray(noise(3, 5, 3))
    image.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image)) / 255
    assert_close(read(image, name, exif=image.getexif()), expected)
    with Image.open(tmp_path / name) as opened:
        assert_close(as_image(opened, "x"), expected)


def tiff(*pages, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=options.pop("order", "<")) as writer:
        for page in pages:
            writer.write(page, **{"photometric": "minisblack", **options})
    return file.getvalue()


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
@pytest.mark.parametrize("layout", [{}, {"order": ">", "tile": (16, 16)}, {"planarconfig": 2}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.int16, np.float32])
def test_tiff_keeps_its_depth_in_every_layout(read, compression, layout, dtype):
    if dtype == np.float32:
        values, white = (noise(20, 35, 3) - 20.5).astype(dtype), 1
    else:
        values, white = noise(20, 35, 3, dtype=dtype), np.iinfo(dtype).max
    stored = np.moveaxis(values, 2, 0) if "planarconfig" in layout else values
    found = read(tiff(stored, photometric="rgb", compression=compression, **layout))
    assert_close(found, values / white, atol=2e-7)


def test_the_scale_of_a_tiff_does_not_depend_on_its_values(read):
    a, b = (read(tiff(np.array([[first, 1000]], np.int16)))[0, :, 0] for first in (5, -5))
    assert a[1] == b[1] == np.float32(1000 / 32767) and a[0] == -b[0]


def test_tiff_keeps_every_band_and_page_but_not_thumbnails(read):
    values = noise(6, 8, 6)
    four = tiff(values[..., :4], photometric="rgb", extrasamples=["unspecified"])
    assert_close(read(four), values[..., :4] / 255)
    assert_close(read(tiff(values, planarconfig="contig")), values / 255)
    assert_close(read(tiff(*np.moveaxis(values, 2, 0))), values / 255)
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(values[..., 0])
        writer.write(values[::2, ::2, 0], subfiletype=1)
    assert_close(read(file.getvalue()), values[..., :1] / 255)
    with pytest.raises(tl.InputError, match="pages of different sizes: 8x6, 8x3"):
        read(tiff(values[..., 0], values[:3, :, 0]))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("P", "tiff_lzw"), ("CMYK", None), ("RGB", "jpeg"), ("YCbCr", "jpeg")],
)
def test_tiff_colours_are_those_that_pillow_shows(read, tmp_path, mode, compression):
    photo = Image.fromarray((255 * tl.datasets.load("astronaut")[:48, :64]).astype(np.uint8))
    found = read(photo.convert(mode), "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as image:
        shown = np.atleast_3d(image.convert("L" if mode == "1" else "RGB")) / 255
    assert_close(found, shown, atol=0.02 if compression == "jpeg" else 1e-6)


def test_inverted_and_premultiplied_tiffs(read):
    assert read(tiff(np.uint8([[0, 255]]), photometric="miniswhite")).tolist() == [[[1], [0]]]
    faint = tiff(np.uint8([[[51, 0, 0, 51]]]), photometric="rgb", extrasamples=["assocalpha"])
    assert_close(read(faint), [[[1, 0, 0, 0.2]]])


def dds(width, height, number, body, layers=1):
    head = struct.pack("<4s7I44x", b"DDS ", 124, 0x1007, height, width, 0, 0, 1)
    head += struct.pack("<2I4s20xI16x", 32, 4, b"DX10", 0x1000)
    return head + struct.pack("<5I", number, 3, 0, layers, 0) + body


def test_dds(read):
    assert_close(read(Image.fromarray(noise(3, 5, 4)), "a.dds"), noise(3, 5, 4) / 255)
    heights, light = noise(3, 5, 1, dtype=np.uint16), noise(3, 5, 4).astype("<f2")
    assert_close(read(dds(5, 3, 56, heights.tobytes())), heights / 65535)
    assert_close(read(dds(5, 3, 10, light.tobytes())), light)
    red = struct.pack("<2HI", 0xF800, 0, 0)
    assert read(dds(3, 2, 71, red)).tolist() == [[[1, 0, 0]] * 3] * 2
    # BC6H with one pair of 10-bit ends, of which every texel takes the first.
    bright = (3 | 700 << 5 | 600 << 15 | 500 << 25).to_bytes(16, "little")
    halves = (np.array([700, 600, 500]) * 64 + 32) * 31 // 64
    assert_close(read(dds(3, 2, 95, bright)), np.tile(halves.astype("u2").view("f2"), (2, 3, 1)))
    with pytest.raises(tl.InputError, match="an array"):
        read(dds(3, 2, 71, 2 * red, layers=2))


def test_further_frames_are_not_dropped(read):
    first, second = (Image.new("L", (4, 4), value) for value in (0, 255))
    with pytest.raises(tl.InputError, match="animation"):
        read(first, "a.gif", save_all=True, append_images=[second])


def test_hdr_keeps_its_range(read):
    image = read(hdr(1, 2, bytes([128, 64, 32, 139, 128, 128, 128, 128])))
    assert_close(image, [[[1024, 512, 256]], [[0.5, 0.5, 0.5]]])


@pytest.mark.parametrize("names", ["Y", "RGB", "RGBA"])
def test_exr_keeps_its_values_in_rgb_order(read, names):
    values = noise(3, 5, len(names)) - 20.5
    assert_close(read(exr({name: values[..., i] for i, name in enumerate(names)})), values)


@pytest.mark.parametrize(
    "content",
    [
        png(8193, 8192, 8, 1, []),
        png(10_000, 10_000, 16, 3, []),
        png(60_000, 60_000, 8, 3, []),
        hdr(30_000, 30_000, b""),
        dds(30_000, 30_000, 56, b""),
        exr({"Y": np.zeros((1, 1))}, size=(30_000, 30_000)),
    ],
    ids=range(6),
)
def test_huge_images_are_refused_from_the_header_alone(read, content):
    with pytest.raises(tl.InputError, match="the limit is 8192x8192"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        png(64, 64, 8, 1, [row.tobytes() for row in noise(64, 64)]),
        deep_png(noise(32, 32, 3, dtype=np.uint16)),
        b"P6 8 8 255\n" + bytes(192),
        b"P6 8 8 65535\n" + bytes(384),
        hdr(4, 64, bytes([128] * 1024)),
        hdr(8, 64, (b"\2\2\0\x08" + b"\x88\x80" * 4) * 64),
        hdr(64, 1, b"\2\2\0\x40" + (b"\x40" + b"\x80" * 64) * 4),
        exr({"Y": np.ones((32, 32))}),
        tiff(noise(64, 64)),
        tiff(noise(64, 64), compression="lzw"),
        dds(32, 32, 56, bytes(2048)),
        dds(32, 32, 71, bytes(512)),
        dds(32, 32, 95, bytes(1024)),
    ],
    ids=range(13),
)
def test_truncated_files_are_refused(read, content):
    assert read(content).size > 0
    with pytest.raises(tl.InputError, match="cut short or damaged"):
        read(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_foreign_files_are_refused(read, content):
    with pytest.raises(tl.InputError, match=r"a\.png is not an image"):
        read(content, "a.png")


@pytest.mark.parametrize("name", ["absent.png", "."])
def test_missing_files_and_folders_are_refused(tmp_path, name):
    with pytest.raises(tl.InputError, match="Cannot read"):
        read_image(tmp_path / name)


def test_arrays_are_scaled_by_their_type_and_copied():
    assert as_image(np.array([[255]], np.uint8), "x").tolist() == [[[1]]]
    assert as_image(np.array([[65535]], ">u2"), "x").tolist() == [[[1]]]
    assert as_image([[7, -1]], "x").tolist() == [[[7], [-1]]]
    values = np.ones((2, 2, 9), np.float32)
    assert not np.shares_memory(as_image(values, "x"), values)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, np.nan]], "row 0, column 1"),
        ([[1e300]], "NaN or infinite"),
        (np.zeros(3), r"got \(3,\)"),
        (np.zeros((0, 3)), "at least one pixel"),
        ([["a"]], "real numbers"),
    ],
)
def test_bad_arrays_are_explained(x, message):
    with pytest.raises(tl.InputError, match=message):
        as_image(x, "target")


@pytest.mark.parametrize(
    ("name", "channels"), [("a.png", 1), ("a.png", 2), ("a.PNG", 4), ("a.ppm", 3), ("a.pgm", 1)]
)
def test_written_images_read_back(tmp_path, name, channels):
    write_image(tmp_path / name, noise(3, 5, channels) / 255)
    assert_close(read_image(tmp_path / name), noise(3, 5, channels) / 255)


def test_writing_clips_rounds_and_makes_a_grey_ppm_rgb(tmp_path):
    write_image(tmp_path / "a.ppm", [[-1, 0.999, 100.6 / 255, 9]])
    assert (tmp_path / "a.ppm").read_bytes() == b"P6\n4 1\n255\n" + bytes(
        np.repeat([0, 255, 101, 255], 3).tolist()
    )


def test_jpeg_is_close(tmp_path):
    image = tl.datasets.load("astronaut")
    write_image(tmp_path / "a.jpeg", image)
    assert abs(read_image(tmp_path / "a.jpeg") - image).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "channels", "message"),
    [
        ("a.xcf", 3, "must end in"),
        ("a.jpg", 4, "4 channels"),
        ("a.pgm", 3, "3 channels"),
        ("absent/a.png", 3, "folder does not exist"),
    ],
)
def test_what_cannot_be_written_leaves_no_file(tmp_path, name, channels, message):
    with pytest.raises(tl.InputError, match=message):
        write_image(tmp_path / name, noise(2, 2, channels))
    assert list(tmp_path.iterdir()) == []
