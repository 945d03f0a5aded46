"""Turns the user's functions into Slang types that a kernel's macros can name.

The source goes into a namespace of a module of its own, so its names clash with none. A second
module includes an adapter from shaders/user/. Both are named by their content: an edit makes new
ones, and a type's name is enough to find the modules that it needs.
"""

import re
from collections.abc import Mapping

from tsnn_lab.runtime import USER_FILE, KernelSpec, Modules, digest
from tsnn_lab.slang._signature import NetType, Signature
from tsnn_lab.slang._source import as_module

_ADAPTER = re.compile(r"\bAdapter_([0-9a-f]+)::")
_modules_by_adapter: dict[str, Modules] = {}


def function_type(
    source: str, signature: Signature, differentiable: bool, unary: bool = False
) -> str:
    """An `IRowFunction`, an `IDifferentiableRowFunction` or an `IUnaryFunction`."""
    aliases, calls = {"Result": signature.result.slang_type}, []
    input_starts = iter(signature.input_starts)
    for i, parameter in enumerate(signature.parameters):
        kind, at = parameter.type, signature.given_starts[i]
        if isinstance(kind, NetType):
            sizes = f"{kind.inputs}, {kind.outputs}, {at}, {next(input_starts)}"
            calls.append(f"NETWORK(argument{i}, {sizes})")
        else:
            aliases[f"Type{i}"] = kind.slang_type
            use = "VARIABLE" if parameter.differentiable else "CONSTANT"
            calls.append(f"{use}(argument{i}, Type{i}, {kind.base}, {at})")
    macros = {
        "USER_GIVEN": signature.given_starts[-1],
        "USER_RESULTS": signature.input_starts[-1],
        "USER_PARAMETERS(CONSTANT, VARIABLE, NETWORK)": " ".join(calls),
        "USER_ARGUMENTS": ", ".join(f"argument{i}" for i in range(len(calls))),
        "USER_DIFFERENTIABLE": int(differentiable),
    }
    if unary:
        macros["USER_UNARY"] = 1
    imports = ["tsnn.nn.net"] * bool(signature.networks)
    return _adapt("function", source, signature.name, imports, aliases, macros)


def bijection_type(source: str, signature: Signature) -> str:
    """An `ISpline`."""
    parameters = signature.values[1]
    aliases, macros = {"Parameters": parameters.slang_type}, {"USER_COUNT": parameters.count}
    return _adapt("bijection", source, signature.name, ["tsnn.flows.transform"], aliases, macros)


def _adapt(
    adapter: str,
    source: str,
    function: str,
    imports: list[str],
    aliases: Mapping[str, str],
    macros: Mapping[str, object],
) -> str:
    user = digest(source)[:12]
    definitions = [
        *(f"typealias {name} = {kind};" for name, kind in aliases.items()),
        f"#define USER_FUNCTION User_{user}::{function}",
        *(f"#define {name} {value}" for name, value in macros.items()),
        f'#include "user/{adapter}.slang"',
    ]
    key = digest(definitions)[:12]
    lines = [
        *(f"import {name};" for name in ("tsnn.custom.row_function", *imports, f"user_{user}")),
        f"namespace Adapter_{key} {{",
        *definitions,
        "}\n",
    ]
    _modules_by_adapter[key] = (
        (f"user_{user}", as_module(source, f"User_{user}", f"{USER_FILE} user_{user}")),
        (f"adapter_{key}", "\n".join(lines)),
    )
    return f"Adapter_{key}::Function"


def linked_kernel(path: str, entry: str, macros: Mapping[str, object], half: bool) -> KernelSpec:
    """The kernel, with the modules of the user's Slang that its macros name."""
    keys = sorted({key for value in macros.values() for key in _ADAPTER.findall(str(value))})
    modules = dict(module for key in keys for module in _modules_by_adapter[key])
    if keys:  # see recipes/user_code.slang
        imports = " ".join(f"__exported import adapter_{key};" for key in keys)
        macros = {**macros, "USER_IMPORTS": imports}
    return KernelSpec.of(path, entry, macros, half, tuple(modules.items()))
