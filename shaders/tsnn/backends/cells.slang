// Weights that a step touches sparsely: pairs of values, called cells, in tables such as a grid's levels.
//
// A touch is one sample's addition to the gradient of one cell. The optimiser visits only the cells
// that the training kernel touched. Each kind of back end has its own way to find them, behind these
// names:
//
//   CellValues          `load` reads a cell, and `expect` hints at the next samples' cells
//   CellPair            a cell as `loadPair` gives it, in the precision that `blend` works in
//   CellGradients       `add` adds to a cell's gradient for each of the samples from `firstSample`.
//                       Every sample must come once for each of its table's touches.
//   visitTouchedCells   visits once every cell that has a gradient. Each table has `itemsPerTable`
//                       threads, which `item` counts.
//   storeCell           writes a pair to the one copy that `CellValues.load` reads

__exported import tsnn.backends.cell_table;

#if defined(TSNN_PLAIN_CELLS)
__exported import tsnn.backends.plain_cells;
#elif defined(TSNN_BACKEND_CPU)
__exported import tsnn.backends.cpu_cells;
#elif defined(TSNN_BACKEND_MMA)
__exported import tsnn.backends.mma_cells;
#else
__exported import tsnn.backends.portable_cells;
#endif

/// Adds to two cells at once, if the back end has a quicker way to do that, and returns whether it did.
/// It is for a thread with one sample. For every sample, the second cell must be `gap` after the first.
[ForceInline]
bool addedJoined(CellGradients gradients, CellTable table, uint sample, uint cell, uint gap, float2 first, float2 second)
{
#if defined(TSNN_BACKEND_MMA) && !defined(TSNN_PLAIN_CELLS)
    if (gradients.isSmall(table))
    {
        gradients.addJoined(table, sample, cell, gap, float4(first, second));
        return true;
    }
#endif
    return false;
}
