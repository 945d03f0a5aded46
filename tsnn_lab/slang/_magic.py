"""The `%%slang` cell."""

from typing import Any

from tsnn_lab.base import InputError, ShaderError, suggestion
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._signature import compiled_functions


class CellError(ShaderError):
    """IPython shows it without a traceback, which would be of our code and not of the cell."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def load_ipython_extension(shell: Any) -> None:
    """Add `%%slang` to an IPython shell. Importing tsnn_lab in one does this."""

    def slang(line: str, cell: str) -> None:
        """Compile a cell of Slang, and make each function a Python variable, a `tsnn_lab.Slang`.

        Names after `%%slang` limit that to those functions.
        """
        shell.push(functions_in(cell, line.split()))

    shell.register_magic_function(slang, "cell")


def functions_in(cell: str, wanted: list[str]) -> dict[str, Slang]:
    source = "\n" + cell  # so that line numbers count the line of `%%slang`
    try:
        names = list(compiled_functions(source))
    except ShaderError as error:
        raise CellError(str(error)) from None
    if not names:
        raise InputError("The cell defines no function.")
    for name in wanted:
        if name not in names:
            raise InputError(f"The cell defines no function {name!r}.{suggestion(name, names)}")
    return {name: Slang(source, name) for name in wanted or names}
