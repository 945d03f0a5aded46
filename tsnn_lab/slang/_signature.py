"""The types that a function of the user's takes and returns."""

import functools
import math
from dataclasses import dataclass
from itertools import accumulate

from tsnn_lab.base import InputError, Record
from tsnn_lab.runtime import USER_FILE, read_signatures
from tsnn_lab.slang._source import as_module, function_names

_MAX_FLOATS = 8192


@dataclass(frozen=True)
class ValueType:
    """Arrays of the lengths `outer`, of scalars, vectors or matrices with the sides `inner`."""

    base: str
    outer: tuple[int, ...] = ()
    inner: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.outer, *self.inner)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def fits_a_row(self) -> bool:
        bases = ("float",) if len(self.inner) == 2 else ("float", "int", "uint", "bool")
        return self.base in bases and all(0 < side <= _MAX_FLOATS for side in self.shape)

    @property
    def _element(self) -> str:
        return self.base + "x".join(map(str, self.inner))

    @property
    def slang_type(self) -> str:
        return functools.reduce(lambda of, n: f"Array<{of}, {n}>", self.outer[::-1], self._element)

    def __str__(self) -> str:
        return self._element + "".join(f"[{length}]" for length in self.outer)


@dataclass(frozen=True)
class NetType:
    """`inout Net<inputs, outputs>` of shaders/tsnn/nn/net.slang."""

    inputs: int
    outputs: int

    def __str__(self) -> str:
        return f"inout Net<{self.inputs}, {self.outputs}>"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: ValueType | NetType
    differentiable: bool


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    result: ValueType
    differentiable: bool

    @property
    def values(self) -> list[ValueType]:
        return [p.type for p in self.parameters if isinstance(p.type, ValueType)]

    @property
    def networks(self) -> list[NetType]:
        return [p.type for p in self.parameters if isinstance(p.type, NetType)]

    @property
    def given_starts(self) -> list[int]:
        """Where each parameter starts in the row of shaders/user/function.slang.

        One more number follows, which is the length of that row.
        """
        kinds = (parameter.type for parameter in self.parameters)
        return [0, *accumulate(k.outputs if isinstance(k, NetType) else k.count for k in kinds)]

    @property
    def input_starts(self) -> list[int]:
        """Where each network's input starts in the row of results, and last the row's length."""
        return list(accumulate([self.result.count, *(net.inputs + 1 for net in self.networks)]))

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.type} {p.name}" for p in self.parameters)
        return f"{self.result} {self.name}({parameters})"


@functools.lru_cache(maxsize=256)
def compiled_functions(source: str) -> Record:
    """A description of each function, by name. A fault in the source raises a ShaderError."""
    names = function_names(source, generic=False)  # Slang's reflection crashes on the others
    return read_signatures(as_module(source, "User", USER_FILE), names)


def signature_of(source: str, name: str) -> Signature:
    record = compiled_functions(source).get(name)
    if record is None:
        raise InputError(
            f"The Slang source must define exactly one function {name!r}, at its top level and "
            "not generic."
        )
    parameters = tuple(
        Parameter(p["name"], _parameter_type(name, p), not p["no_diff"])
        for p in record["parameters"]
    )
    result = _value_type(f"The result of {name}", record["result"])
    signature = Signature(name, parameters, result, record["differentiable"])
    if not parameters or max(signature.given_starts[-1], signature.input_starts[-1]) > _MAX_FLOATS:
        raise InputError(f"{signature} must take and return from 1 to {_MAX_FLOATS:,} numbers.")
    return signature


def _parameter_type(function: str, record: Record) -> ValueType | NetType:
    what, kind = f"The parameter {record['name']} of {function}", record["type"]
    lengths = [length for field in kind["fields"] for length in field["outer"]]
    if kind["base"] == "Net" and len(lengths) == 2 and not kind["outer"]:
        if not record["written"] or record["no_diff"]:
            raise InputError(f"{what} must be declared as {NetType(*lengths)}.")
        return NetType(*lengths)
    if record["written"]:
        raise InputError(f"{what} is out or inout. Return the value instead.")
    return _value_type(what, kind)


def _value_type(what: str, record: Record) -> ValueType:
    kind = ValueType(record["base"], tuple(record["outer"]), tuple(record["inner"]))
    if not kind.fits_a_row:
        raise InputError(
            f"{what} has the type {kind}. Use float, int, uint or bool, their vectors, float "
            "matrices, or arrays of those with a fixed length."
        )
    return kind
