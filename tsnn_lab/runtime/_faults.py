"""Puts what a checked kernel reports (backends/cpu_checks.h) into words."""

from tsnn_lab.base._errors import DataWarning, ShaderError, warn
from tsnn_lab.runtime._compiler import USER_FILE
from tsnn_lab.runtime._device import KernelSpec

_SHOWN_ARGUMENTS = 24


def raise_or_warn(report: str, spec: KernelSpec) -> None:
    kind, module, line, in_derivative, index, count, *arguments = report.split()
    fault = {
        "nan": "The first NaN arises",
        "argument": "An argument is already NaN",
        "index": f"The index {index} is outside a length of {count}",
        "infinity": "An infinity arises",
    }[kind]
    if module == "-":
        raise ShaderError(f"{fault} in the kernel {spec.entry} of {spec.path}, not in your Slang.")
    lines = dict(spec.modules)[module].partition(f'"{USER_FILE} {module}"\n')[2].split("\n")
    text = "".join(lines[int(line) - 1 : int(line)]).strip()
    values = [f"{float(value):.7g}" if "." in value else value for value in arguments]
    listed = ", ".join(values[:_SHOWN_ARGUMENTS] + ["..."] * (len(values) > _SHOWN_ARGUMENTS))
    where = "in the derivative of" if in_derivative == "1" else "at"
    message = (
        f"{fault} {where} {USER_FILE}:{line}\n    {text}\n"
        f"The function was called with the values {listed.replace('-nan', 'nan')}."
    )
    if kind != "infinity":
        raise ShaderError(message)
    warn(message, DataWarning)
