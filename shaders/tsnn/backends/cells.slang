// Weights that a step touches sparsely: pairs of values, called cells, in tables such as a grid's levels.
//
// The optimiser visits only the cells that the training kernel touched. Each kind of back end has
// its own way to find them, behind these names:
//
//   CellValues          `load` reads a cell, and `expect` hints at the next samples' cells
//   CellPair            a cell as `loadPair` gives it, in the precision that `blend` works in
//   CellGradients       `add` adds to a cell's gradient for each of the samples from `firstSample`.
//                       Every sample must come once for each of its table's touches.
//   visitTouchedCells   visits once every cell that has a gradient. Each table has `itemsPerTable`
//                       threads, which `item` counts.
//   storeCell           writes a pair to the one copy that `CellValues.load` reads

__exported import tsnn.backends.cell_table;

#if defined(TSNN_BACKEND_CPU)
__exported import tsnn.backends.cpu_cells;
#elif defined(TSNN_BACKEND_MMA)
__exported import tsnn.backends.mma_cells;
#else
__exported import tsnn.backends.portable_cells;
#endif
