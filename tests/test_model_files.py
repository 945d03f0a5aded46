"""Saved models: those of earlier releases, and damaged ones."""

import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TESTS, relative_error

import tsnn_lab as tl
from tsnn_lab.files import _model_file

FIXTURES = TESTS / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
FLOW = (FIXTURES / "flow-v1.tsnn").read_bytes()


@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_every_released_version_give_their_outputs(name, device):
    model, case = (
        tl.load(FIXTURES / name, device=device, trust_code="slang" in name),
        EXPECTED[name],
    )
    found = getattr(model.set_params(precision="float32"), case["method"])(*case["arguments"])
    assert relative_error(found, np.array(case["result"])) < 1e-4
    assert model.history.steps == case["steps"]


def load_bytes(data, folder):
    (folder / "model").write_bytes(data)
    return tl.load(folder / "model")


def with_header(change):
    """The fixture with its header changed, and a checksum to match."""
    magic, version, size, payload_size, _ = struct.unpack("<8sIIQI", FLOW[:28])
    header = json.loads(FLOW[28:][:size])
    change(header)
    body = json.dumps(header).encode() + FLOW[28 + size :]
    sizes = len(body) - payload_size, payload_size
    return struct.pack("<8sIIQI", magic, version, *sizes, zlib.crc32(body)) + body


def set_shape(**fields):
    return with_header(lambda header: header["model"]["structure"]["shape"].update(fields))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (FLOW[:20], "truncated"),
        (FLOW[:-1], "truncated"),
        (FLOW[:-1] + bytes([FLOW[-1] ^ 1]), "checksum"),
        (b"\x89PNG\r\n" * 9, "not a tsnn-lab model"),
        (FLOW[:8] + struct.pack("<I", _model_file.VERSION + 1) + FLOW[12:], "newer"),
        (with_header(lambda h: h["arrays"][0].__setitem__(2, [10**15])), "more than the file"),
        (with_header(lambda h: h["arrays"][0].__setitem__(1, "|O")), "invalid type"),
        (with_header(lambda h: h["model"].update(recipe="Later")), "newer"),
        (set_shape(layers=10**9), "layers must be"),
        (set_shape(coupling="Affine>; evil"), "coupling must be"),
        (set_shape(bins=9), "weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(data, cause, tmp_path):
    with pytest.raises(tl.InputError, match=cause):
        load_bytes(data, tmp_path)


@given(st.integers(0, len(FLOW) - 1), st.integers(1, 255))
def test_any_changed_byte_is_noticed(position, change):
    data = bytearray(FLOW)
    data[position] ^= change
    with pytest.raises(tl.InputError):
        _model_file.decode_model(bytes(data), "the file")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model = load_bytes(FLOW, tmp_path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(tl.InputError, match="No space"):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [FLOW]
    with pytest.raises(tl.InputError, match="folder does not exist"):
        model.save(tmp_path / "absent" / "model")
