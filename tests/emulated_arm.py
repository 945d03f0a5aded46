"""A pytest plugin for .ci/with-arm. Kernels are cross-compiled outside the emulator."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tsnn_lab.runtime import _compiler, _selection
from tsnn_lab.runtime.backends.cpu import _device, _toolchain

sys.executable = os.environ["HOST_PYTHON"]
ASK = (
    "import json; from tsnn_lab.runtime._compiler import slang_library as slang; "
    "from tsnn_lab.runtime.backends.cpu._toolchain import zig_program as zig; "
    "print(json.dumps([slang(), str(zig())]))"
)
SLANG, ZIG = json.loads(subprocess.check_output([sys.executable, "-c", ASK]))
LIBRARIES = [f"{os.environ['ARM_SYSROOT']}/lib64/lib{name}.so.6" for name in "cm"]

_compiler.slang_library = lambda: tuple(SLANG)
_toolchain.zig_program = lambda: Path(ZIG)
_device.native_toolchain = lambda: _toolchain.toolchain_for(
    "linux", "aarch64", "neoverse-n1", LIBRARIES
)
_selection.open_untried("cpu", keeps_kernels=True)  # its trial would run outside the emulator
