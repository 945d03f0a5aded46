"""What the host must provide for each of the files that backends/cells.slang chooses between."""

_WARP = 32
_MAX_THREADS = 1 << 21
"""Vulkan promises 65,535 groups a launch. Past this, a thread visits several cells."""
_SCAN_DEPTH = 6
"""`kScanDepth`. The largest table then takes one turn of `visitScanned`."""


class PortableCells:
    sums_in_list = False
    """Whether `touched` also holds gradients, and so must be cleared when the batch changes."""

    def addition_bytes(self, cells: int, listed: int) -> int:
        return 0

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        """The optimiser's threads for each table."""
        return -(-min(most_touched, _MAX_THREADS // tables) // _WARP) * _WARP


class MmaCells(PortableCells):
    sums_in_list = True

    def addition_bytes(self, cells: int, listed: int) -> int:
        return 4 * cells

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        scanners = most_cells // _SCAN_DEPTH + 1
        return super().items_per_table(tables, most_cells, min(most_touched, scanners))


class CpuCells(PortableCells):
    def addition_bytes(self, cells: int, listed: int) -> int:
        return 8 * listed

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        return 1
