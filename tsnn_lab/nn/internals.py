"""What later packages need of `nn` beyond its public names. These may change in any release."""

from tsnn_lab.nn._encodings import EncodingPlan, scalar_encoding_type
from tsnn_lab.nn._field import Size
from tsnn_lab.nn._field_rows import axes, check_same_rows, output_columns, read_pairs, read_stream
from tsnn_lab.nn._layout import CELL_WORDS, CellTable, Dense, Layout, Weights, layers_type, round_up
from tsnn_lab.nn._losses import check_loss, check_penalties, loss_type, penalty_type, rescaling_of
from tsnn_lab.nn._mlp import MAX_DEPTH, MAX_WIDTH, activation_type, check_widths
from tsnn_lab.nn._model import MODELS, check_precision
from tsnn_lab.nn._optimizers import resolve_optimizer
from tsnn_lab.nn._part import from_json, holds_code, reject_unknown, to_json
from tsnn_lab.nn._scaling import ColumnScaling, check_no_far_rows

__all__ = [
    "CELL_WORDS",
    "MAX_DEPTH",
    "MAX_WIDTH",
    "MODELS",
    "CellTable",
    "ColumnScaling",
    "Dense",
    "EncodingPlan",
    "Layout",
    "Size",
    "Weights",
    "activation_type",
    "axes",
    "check_loss",
    "check_no_far_rows",
    "check_penalties",
    "check_precision",
    "check_same_rows",
    "check_widths",
    "from_json",
    "holds_code",
    "layers_type",
    "loss_type",
    "output_columns",
    "penalty_type",
    "read_pairs",
    "read_stream",
    "reject_unknown",
    "rescaling_of",
    "resolve_optimizer",
    "round_up",
    "scalar_encoding_type",
    "to_json",
]
