"""Internal: arrays, tables and model files."""

from tsnn_lab.data._bounds import count_pairs, resolve_bounds
from tsnn_lab.data._codecs import rates_and_errors
from tsnn_lab.data._columns import as_list, open_table, position, raise_problems, read_table, take
from tsnn_lab.data._context import MAX_FEATURES, ContextColumns, Encoded
from tsnn_lab.data._environment import EnvironmentMap
from tsnn_lab.data._image import (
    WRITTEN,
    Pixels,
    as_image,
    encode_image,
    linear_to_srgb,
    luminance,
    read_image,
    srgb_to_linear,
    tone_map,
    write_image,
)
from tsnn_lab.data._image_formats import MAX_CHANNELS, MAX_SIDE
from tsnn_lab.data._material import (
    checksum,
    has_image_suffix,
    is_image_file,
    map_kind,
    read_material,
    write_material,
)
from tsnn_lab.data._point_masses import find_point_masses
from tsnn_lab.data._samples import Samples, Schema, is_separate, read, read_for_fit, read_tuple
from tsnn_lab.data._split import DEFAULT_SHARE, MAX_ROWS, held_back, is_share
from tsnn_lab.data._table import (
    Names,
    Table,
    as_pandas,
    as_table,
    check_aligned,
    finite_rows,
    frame_names,
    is_frame,
    named_columns,
    query_table,
    real_array,
    require_finite,
    row_chunks,
)

__all__ = [
    "DEFAULT_SHARE",
    "MAX_CHANNELS",
    "MAX_FEATURES",
    "MAX_ROWS",
    "MAX_SIDE",
    "WRITTEN",
    "ContextColumns",
    "Encoded",
    "EnvironmentMap",
    "Names",
    "Pixels",
    "Samples",
    "Schema",
    "Table",
    "as_image",
    "as_list",
    "as_pandas",
    "as_table",
    "check_aligned",
    "checksum",
    "count_pairs",
    "encode_image",
    "find_point_masses",
    "finite_rows",
    "frame_names",
    "has_image_suffix",
    "held_back",
    "is_frame",
    "is_image_file",
    "is_separate",
    "is_share",
    "linear_to_srgb",
    "luminance",
    "map_kind",
    "named_columns",
    "open_table",
    "position",
    "query_table",
    "raise_problems",
    "rates_and_errors",
    "read",
    "read_for_fit",
    "read_image",
    "read_material",
    "read_table",
    "read_tuple",
    "real_array",
    "require_finite",
    "resolve_bounds",
    "row_chunks",
    "srgb_to_linear",
    "take",
    "tone_map",
    "write_image",
    "write_material",
]
