"""Internal: devices, compiling, the kernel cache, buffers and launches."""

from tsnn_lab.runtime._arguments import PackedLaunch
from tsnn_lab.runtime._array import DeviceArray, Output, buffer_on, from_dlpack, to_device
from tsnn_lab.runtime._backend import Work
from tsnn_lab.runtime._bitmap import encode_bitmap, read_bitmap
from tsnn_lab.runtime._cache import cache_folder, digest, own_files
from tsnn_lab.runtime._children import cause_of_end, ends_by, python_child
from tsnn_lab.runtime._compiler import USER_FILE, read_signatures
from tsnn_lab.runtime._device import (
    Accumulator,
    Arguments,
    Buffer,
    Device,
    KernelSpec,
    KernelStats,
    Launch,
    Matrix,
    Modules,
    kernel_stats,
    unused_accumulator,
)
from tsnn_lab.runtime._dlpack import is_foreign, on_host
from tsnn_lab.runtime._foreign import takes_cuda_arrays
from tsnn_lab.runtime._selection import (
    KINDS,
    DeviceInfo,
    devices,
    get_device,
    open_untried,
    requested_kind,
    try_devices,
    use_checked_cpu,
)
from tsnn_lab.runtime._streams import (
    MAX_ROWS,
    NOTHING,
    Repeat,
    Stream,
    device_rows,
    output_array,
    rows_arguments,
    run_over_rows,
)
from tsnn_lab.runtime._threads import convert_rows

__all__ = [
    "KINDS",
    "MAX_ROWS",
    "NOTHING",
    "USER_FILE",
    "Accumulator",
    "Arguments",
    "Buffer",
    "Device",
    "DeviceArray",
    "DeviceInfo",
    "KernelSpec",
    "KernelStats",
    "Launch",
    "Matrix",
    "Modules",
    "Output",
    "PackedLaunch",
    "Repeat",
    "Stream",
    "Work",
    "buffer_on",
    "cache_folder",
    "cause_of_end",
    "convert_rows",
    "device_rows",
    "devices",
    "digest",
    "encode_bitmap",
    "ends_by",
    "from_dlpack",
    "get_device",
    "is_foreign",
    "kernel_stats",
    "on_host",
    "open_untried",
    "output_array",
    "own_files",
    "python_child",
    "read_bitmap",
    "read_signatures",
    "requested_kind",
    "rows_arguments",
    "run_over_rows",
    "takes_cuda_arrays",
    "to_device",
    "try_devices",
    "unused_accumulator",
    "use_checked_cpu",
]
