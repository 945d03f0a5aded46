"""MiniDXNN's network file. docs/fields.md describes it."""

import struct
from collections.abc import Sequence

import numpy as np

from tsnn_lab.base import FileKind, Floats32, InputError, PathLike, as_path, check_int, save_file
from tsnn_lab.nn import MLP
from tsnn_lab.nn.internals import MAX_DEPTH, MAX_WIDTH

_HEADER = struct.Struct("<3i")
_ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu", "leaky_relu")
_KIND = FileKind("MiniDXNN network")
_INPUTS = 2
_MAX_OUTPUTS = 4


def read(path: PathLike) -> tuple[MLP, int, Floats32]:
    """The network, its number of outputs, and its weights."""
    source = as_path(path)
    try:
        with source.open("rb") as file:
            network, outputs = _check_header(
                file.read(_HEADER.size), source.stat().st_size, str(source)
            )
            weights = np.frombuffer(file.read(), "<f4").astype(np.float32)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if not np.isfinite(weights).all():
        raise InputError(f"{source} is damaged: some of its weights are NaN or infinite.")
    return network, outputs, weights


def _check_header(header: bytes, size: int, source: str) -> tuple[MLP, int]:
    if len(header) < _HEADER.size:
        raise InputError(f"{source} has only {size} bytes, too few for a MiniDXNN network.")
    depth, width, activation = _HEADER.unpack(header)
    if not (
        0 <= depth <= MAX_DEPTH
        and (1 <= width <= MAX_WIDTH or not depth)
        and 0 <= activation < len(_ACTIVATIONS)
    ):
        raise InputError(
            f"{source} is not a MiniDXNN network of up to {MAX_DEPTH} layers of width {MAX_WIDTH}: "
            f"its header gives {depth:,} layers, width {width:,} and activation {activation:,}."
        )
    network = MLP((width,) * depth, _ACTIVATIONS[activation], output_activation="sigmoid")
    # The file does not say how many outputs it has. Only its length does.
    sizes = {
        _HEADER.size
        + 4 * sum(layer.count for layer in network.dense_layers(_INPUTS, outputs)): outputs
        for outputs in range(1, _MAX_OUTPUTS + 1)
    }
    if size not in sizes:
        raise InputError(
            f"{source} is truncated or has an input encoding: {depth} layers of width {width} on "
            f"{_INPUTS} inputs take one of {list(sizes)} bytes, and it has {size}."
        )
    return network, sizes[size]


def write(
    path: PathLike,
    network: MLP,
    layers: Sequence[tuple[Floats32, Floats32]],
    outputs: int,
    overwrite: bool,
) -> None:
    """`layers` take u and v as MiniDXNN defines them. Unused outputs are added up to `outputs`."""
    *hidden, (matrix, biases) = layers
    unused = check_int("outputs", outputs, 1, _MAX_OUTPUTS) - len(biases)
    needs = {
        "one or more hidden layers of one width": len(set(network.hidden)) == 1,
        f"one of the activations {_ACTIVATIONS}": network.activation in _ACTIVATIONS,
        'output_activation="sigmoid"': network.output_activation == "sigmoid",
    }
    if lacking := [need for need, met in needs.items() if not met]:
        raise InputError(
            f"A MiniDXNN file needs {' and '.join(lacking)}; this field has {network!r}."
        )
    if unused < 0:
        raise InputError(
            f"This field has {len(biases)} outputs, which a reader that expects {outputs} would "
            "misread. MiniDXNN's own reads 2 and shows the first as grey, so fit one channel. For "
            f"a reader of your own, pass outputs= (up to {_MAX_OUTPUTS})."
        )
    last = np.pad(matrix, [(0, unused), (0, 0)]), np.pad(biases, (0, unused))
    arrays = [array.astype("<f4") for layer in (*hidden, last) for array in layer]
    if max(np.abs(array).max() for array in arrays) > np.finfo(np.float16).max:
        raise InputError("This field has weights too large for MiniDXNN's half precision.")
    header = _HEADER.pack(len(hidden), network.hidden[0], _ACTIVATIONS.index(network.activation))
    save_file(path, [header, *(array.tobytes() for array in arrays)], _KIND, overwrite)
