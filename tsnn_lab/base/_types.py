"""Names for the types that several packages share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# What kernels read and write.
Floats32 = NDArray[np.float32]
# Numbers of either precision.
Reals = NDArray[np.floating]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
# An array whose type of element is known only at run time, as when a file or a user supplies it.
AnyArray = NDArray[Any]
# The arrays of a saved model, by name.
Arrays = dict[str, AnyArray]
# An object that is parsed from JSON, or will be written as JSON.
Record = dict[str, Any]
# What a user passes as data: an array, a list, or a table of any library. It is checked when read.
Data: TypeAlias = object
# A DataFrame or Series of pandas, which has no type annotations.
Frame: TypeAlias = Any
