"""Vulkan, Direct3D 12 and Metal devices, through slangpy."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import slangpy
from numpy.typing import DTypeLike

from tsnn_lab.base import (
    AnyArray,
    DeviceError,
    InputError,
    ShaderError,
    immediate,
    shader_path,
    status,
)
from tsnn_lab.runtime import _cache, _compiler, _guards
from tsnn_lab.runtime._backend import PORTABLE, Backend
from tsnn_lab.runtime._device import (
    Arguments,
    Buffer,
    Device,
    Kernel,
    KernelSpec,
    Launch,
    Matrix,
    count_kernel,
    padded_size,
    portable_forced,
)
from tsnn_lab.runtime.backends.graphics._adapters import (
    Adapter,
    cooperative_matrices,
    driver_identity,
)
from tsnn_lab.runtime.backends.graphics._guards import with_guards

_USAGE = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
_REFUSED = (
    " The driver refused it, as some do when a thread needs much memory. Use fewer or narrower "
    "layers, precision='auto', or another device."
)
_LAUNCHES_PER_SUBMISSION = 64
_MAX_BUFFER_BYTES = 2**31
_CACHE_BYTES = 256 << 20
# Slang remarks that the buffers in `args` get bindings of their own, which is what we want, and
# takes an array that a loop or a matrix store fills for uninitialised.
_QUIET_WARNINGS = ["31106", "31107", "41017", "41035"]
_TURNS_A_SECOND = 1 << 22
"""About how many turns of a short loop one thread of a GPU makes in a second."""
_SOFTWARE_TURNS = 60_000
"""lavapipe leaves a loop in silence after 65,535 turns."""
_TARGETS = {"vulkan": "spirv", "d3d12": "hlsl", "metal": "metal"}


def _narrow(path: Path) -> Path:
    """On Windows slangpy opens only paths in ASCII, which a path's short name usually is."""
    if sys.platform == "win32" and not str(path).isascii():
        short = ctypes.create_unicode_buffer(32_768)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(str(path), short, len(short)):
            return Path(short.value)
    return path


class GraphicsBuffer(Buffer):
    def __init__(self, device: "GraphicsDevice", nbytes: int) -> None:
        self._device = device
        self.nbytes = padded_size(nbytes)
        if self.nbytes > _MAX_BUFFER_BYTES:
            raise InputError(
                f"An array on {device.kind} is limited to 2 GiB, and this one needs "
                f"{nbytes / 2**30:.1f} GiB. Use fewer rows at a time."
            )
        with device.guarded():
            self.handle = device.handle.create_buffer(size=self.nbytes, usage=_USAGE)
        self.clear()

    def write(self, array: AnyArray, offset: int = 0) -> None:
        if not array.size:
            return
        data = np.require(array.reshape(-1).view(np.uint8), None, "W")  # slangpy insists
        with self._device.guarded():
            if offset:
                self._device.encoder().upload_buffer_data(self.handle, offset, data)
            else:
                self._device.submit()
                self.handle.copy_from_numpy(data)

    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> AnyArray:
        with self._device.guarded():
            self._device.submit()
            array = np.asarray(self.handle.to_numpy())
        self._device.unchecked.check()
        return array.view(dtype)[:count]

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, GraphicsBuffer)
        with self._device.guarded():
            self._device.encoder().copy_buffer(self.handle, 0, source.handle, 0, self.nbytes)

    def clear(self) -> None:
        with self._device.guarded():
            self._device.encoder().clear_buffer(self.handle)


class GraphicsKernel(Kernel):
    def __init__(self, device: "GraphicsDevice", spec: KernelSpec) -> None:
        self.device, self.spec = device, spec
        shaders = _narrow(shader_path())
        options = {"defines": dict(spec.macros), "disable_warnings": _QUIET_WARNINGS}
        try:
            with device.lock:
                misses = device.cache_misses()
                paths = {"include_paths": [shaders]}
                session = device.handle.create_slang_session(compiler_options=options | paths)
                for name, source in with_guards(spec.modules):  # each follows those it imports
                    session.load_module_from_source(name, source)
                self.program = session.load_program(str(shaders / spec.path), [spec.entry])
                self.pipeline = device.handle.create_compute_pipeline(self.program)
                was_kept = device.cache_misses() == misses and device.keeps_kernels
        except (slangpy.SlangCompileError, RuntimeError) as error:
            cure = _REFUSED if "createComputePipeline" in str(error) else ""
            raise ShaderError(
                f"{_compiler.kernel_label(spec)} did not compile.{cure}\n"
                f"{_compiler.errors_in(str(error))}"
            ) from error
        count_kernel("loaded" if was_kept else "compiled", device, spec)
        if spec.modules:
            self.guard = GraphicsBuffer(device, 32)  # see backends/guards.slang

    def take_report(self) -> Sequence[int]:
        with self.device.guarded():
            self.device.submit()
            report = np.asarray(self.guard.handle.to_numpy()).view(np.int32)
        if report[0]:
            self.guard.write(np.zeros(4, np.int32))
        return list(report)

    def bind(self, arguments: Arguments) -> Launch:
        return GraphicsLaunch(self).update(arguments)


class GraphicsLaunch(Launch):
    def __init__(self, kernel: GraphicsKernel) -> None:
        super().__init__(kernel.spec.backend)
        self._kernel = kernel
        self._root = kernel.device.handle.create_root_shader_object(kernel.program)
        self._arguments = slangpy.ShaderCursor(self._root).find_entry_point(0)["args"]
        self._cursors: dict[str, Any] = {}
        self._buffers: dict[str, Buffer] = {}
        if kernel.spec.modules:
            turns = min(_guards.loop_seconds() * _TURNS_A_SECOND, 2**32 - 1024)
            turns = _SOFTWARE_TURNS if kernel.device.is_software else turns
            kernel.guard.write(np.array([turns], np.uint32), offset=16)
            slangpy.ShaderCursor(self._root)["tsnnGuard"].write(kernel.guard.handle)

    def set(self, name: str, value: object) -> None:
        if name not in self._cursors:
            self._cursors[name] = functools.reduce(getitem, name.split("."), self._arguments)
        if isinstance(value, GraphicsBuffer):
            self._buffers[name] = value
            value = value.handle
        self._cursors[name].write(list(value) if isinstance(value, tuple) else value)

    def release(self, name: str) -> None:
        self.set(name, self._kernel.device.placeholder(written=True))

    def _run_groups(self, groups: int) -> None:
        kernel = self._kernel
        if kernel.spec.modules:
            kernel.device.unchecked.kernels[kernel] = None
        kernel.device.dispatch(kernel.pipeline, self._root, groups, self.backend)


class GraphicsDevice(Device):
    half_backend: Backend = PORTABLE
    float_backend = PORTABLE
    launch_samples = 1 << 20  # under the limit of 65,535 groups

    def __init__(self, kind: str, probed: Mapping[str, Adapter], keeps_kernels: bool) -> None:
        super().__init__()
        self._kernels_lock = self.lock  # building takes it, and two locks could deadlock
        self.kind = kind
        folder = _cache.database_folder([kind, driver_identity(kind, probed), slangpy.__version__])
        folder = folder and _narrow(folder)
        opens = folder is not None and (sys.platform != "win32" or str(folder).isascii())
        self.keeps_kernels = keeps_kernels and opens
        device_type = slangpy.DeviceType[kind]
        try:
            adapters = slangpy.Device.enumerate_adapters(device_type)
            # Among several GPUs slangpy's own choice stands, but never a software adapter's.
            hardware = {name for name, found in probed.items() if found.is_hardware}
            chosen = [adapter.luid for adapter in adapters if adapter.name in hardware]
            self.handle = slangpy.Device(
                type=device_type,
                adapter_luid=chosen[0] if len(chosen) == 1 else None,
                enable_hot_reload=False,
                enable_rhi_validation=False,
                shader_cache_path=folder if self.keeps_kernels else None,
                shader_cache_size=_CACHE_BYTES,
            )
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            raise DeviceError(
                f"The {kind} adapter does not open ({cause}). Update its driver."
            ) from error
        self.name = self.handle.info.adapter_name
        has, features = self.handle.has_feature, slangpy.Feature
        self.float_atomics = kind == "vulkan" and has(features.atomic_float)
        adapter = probed.get(self.name, Adapter(True, None))
        self.is_software = not adapter.is_hardware
        has_matrices = has(features.cooperative_matrix)
        # Loading matrices from buffers is valid from SPIR-V 1.4, which this shader model selects.
        # lavapipe claims less, and takes them anyway.
        has_matrices &= (
            self.is_software or self.handle.supported_shader_model >= slangpy.ShaderModel.sm_6_3
        )
        if adapter.matrix_shape and has_matrices and not portable_forced():
            converts, vectors = has(features.cooperative_matrix2), has(features.cooperative_vector)
            self.half_backend = cooperative_matrices(*adapter.matrix_shape, converts, vectors)
        self._encoder: Any = None
        self._launches = 0
        self.unchecked = _guards.Unchecked[GraphicsKernel]()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except RuntimeError as error:
                raise DeviceError(
                    f"The {self.kind} device failed: {error}\nIt may be out of memory. Use a "
                    "smaller batch or model, or device='cpu'."
                ) from error

    def cache_misses(self) -> int:
        return int(self.handle.shader_cache_stats.miss_count)

    def encoder(self) -> Any:
        """The command encoder that collects work until `submit`."""
        if self._encoder is None:
            self._encoder = self.handle.create_command_encoder()
        return self._encoder

    def submit(self) -> None:
        if self._encoder is not None:
            encoder, self._encoder, self._launches = self._encoder, None, 0
            self.handle.submit_command_buffer(encoder.finish())

    def dispatch(self, pipeline: object, root: object, groups: int, backend: Backend) -> None:
        with self.guarded():
            with self.encoder().begin_compute_pass() as compute:
                compute.bind_pipeline(pipeline, root)
                compute.dispatch([groups * backend.group_threads, 1, 1])
            self._launches += 1
            if self._launches == _LAUNCHES_PER_SUBMISSION:
                self.submit()

    def allocate(self, nbytes: int) -> Buffer:
        return GraphicsBuffer(self, nbytes)

    def upload_for_vectors(self, halves: AnyArray, matrices: Sequence[Matrix]) -> Buffer:
        source, target = self.upload(halves), self.upload(halves)
        assert isinstance(source, GraphicsBuffer) and isinstance(target, GraphicsBuffer)
        layouts, half = slangpy.CoopVecMatrixLayout, slangpy.DataType.float16
        with self.guarded():
            for offset, rows, columns in matrices:
                given, wanted = (
                    self.handle.create_coop_vec_matrix_desc(rows, columns, layout, half, offset)
                    for layout in (layouts.row_major, layouts.inferencing_optimal)
                )
                if wanted.size > 2 * given.size:
                    raise DeviceError(
                        "The driver's matrices are too large. Use precision='float32'."
                    )
                self.encoder().convert_coop_vec_matrix(target.handle, wanted, source.handle, given)
        return target

    def wait(self) -> None:
        with self.guarded():
            self.submit()
            self.handle.wait()
        self.unchecked.check()

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        # slangpy compiles in this process, so a child first shows that the user's code lets it end.
        trial = _compiler.Toolchain(_TARGETS[self.kind], "", {})
        guarded = [replace(s, modules=with_guards(s.modules)) for s in specs if s.modules]
        _compiler.build([_compiler.kernel_job(spec, trial) for spec in guarded])
        with immediate(), status(_compiler.COMPILING):
            return [GraphicsKernel(self, spec) for spec in specs]
