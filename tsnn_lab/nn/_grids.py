"""Trained multiresolution grids. Their kernel is shaders/tsnn/encodings/grid.slang."""

import math
from dataclasses import dataclass

from tsnn_lab.base import InputError, check_choice, check_float, check_int
from tsnn_lab.nn._encodings import Encoding, EncodingPlan, GridLevel
from tsnn_lab.nn._layout import CellTable

MAX_CELLS = 1 << 26
"""Pairs of values in all of a model's grids. The optimiser keeps 32 bytes for each."""
_MAX_RESOLUTION = 1 << 24
_INTERPOLATIONS = {"nearest": "Nearest", "linear": "Linear", "smoothstep": "Smoothstep"}


@dataclass(frozen=True)
class _Grid(Encoding):
    levels: int
    features: int = 2
    base_resolution: int = 16
    scale: float = 1.5
    interpolation: str = "linear"

    def __post_init__(self) -> None:
        self._store(
            levels=check_int("levels", self.levels, 1, 32),
            features=check_int("features", self.features, 1, 32),
            base_resolution=check_int("base_resolution", self.base_resolution, 2, _MAX_RESOLUTION),
            scale=check_float("scale", self.scale, below=1024),
            interpolation=check_choice("interpolation", self.interpolation, _INTERPOLATIONS),
        )
        if (
            self.scale < 1
            or self.base_resolution * self.scale ** (self.levels - 1) > _MAX_RESOLUTION
        ):
            raise InputError(
                f"A grid's resolution must grow from level to level and stay within "
                f"{_MAX_RESOLUTION:,}, got {self!r}."
            )

    @property
    def _room(self) -> float:
        """The most vertices that a level stores."""
        return math.inf

    def add_to(self, plan: EncodingPlan, columns: range) -> None:
        dims = len(columns)
        if dims > 3:
            raise InputError(
                f"{type(self).__name__} encodes 1 to 3 columns, got {dims}. Give it some of them "
                "with Composite."
            )
        corners = 1 if self.interpolation == "nearest" else 2**dims
        pairs = (self.features + 1) // 2
        where = f"{columns.start}, {dims}, {plan.features}, {len(plan.levels)}"
        shape = f"{self.levels}, {self.features}, {corners}, {_INTERPOLATIONS[self.interpolation]}"
        plan.types.append(f"Grid<{where}, {shape}>")
        plan.features += self.levels * self.features
        plan.grid_columns += columns
        plan.is_stepped |= corners == 1
        for level in range(self.levels):
            scale = self.base_resolution * self.scale**level - 1
            # The margin covers the kernel's rounding of the position to float32.
            resolution = int((scale + 0.5) * (1 + 2e-7)) + 2
            vertices = int(min(resolution**dims, self._room))
            last = plan.levels[-1].table if plan.levels else CellTable(0, 0, 0, 0)
            table = CellTable(
                last.first + last.cells,
                vertices * pairs,
                last.first_touch + last.touches,
                corners * pairs,
            )
            if table.first + table.cells > MAX_CELLS:
                raise InputError(
                    f"A model's grids hold up to {2 * MAX_CELLS:,} values, and {self!r} in "
                    f"{dims}-D needs more. Use fewer levels, or a HashGrid with a smaller table."
                )
            hashed = vertices < resolution**dims
            plan.levels.append(GridLevel(table, scale, resolution * (not hashed), vertices - 1))
            plan.level_features.append(self.features)


@dataclass(frozen=True)
class DenseGrid(_Grid):
    """Grids over 1 to 3 columns with a trained vector at every vertex.

    Args:
        levels: The number of grids.
        features: The length of a vertex's vector.
        base_resolution: Vertices along an axis of the coarsest grid.
        scale: The factor between the resolutions of two levels.
        interpolation: "nearest", "linear" or "smoothstep".
    """

    levels: int = 4


@dataclass(frozen=True)
class HashGrid(_Grid):
    """A `DenseGrid` whose fine levels hash their vertices into tables (Mueller et al., 2022).

    A table has `2 ** log2_size` vectors. A coarse level takes only those that it needs.
    """

    levels: int = 16
    log2_size: int = 19

    def __post_init__(self) -> None:
        self._store(log2_size=check_int("log2_size", self.log2_size, 2, 24))
        super().__post_init__()

    @property
    def _room(self) -> float:
        return float(2**self.log2_size)
