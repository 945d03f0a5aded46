// Cells that another library's optimiser steps, selected by TSNN_PLAIN_CELLS. Their values are read in float32,
// and their gradients are added atomically to an array of the same shape. Only CUDA and the CPU have it.

import tsnn.backends.cell_table;
import tsnn.backends.launch;
import tsnn.backends.storage;

struct CellValues
{
    StructuredBuffer<float2> values;

    float2 load(uint cell) { return values[cell]; }
    CellPair loadPair(uint cell) { return load(cell); }
    void expect(uint cells[kLanes]) {}
}

struct CellGradients
{
    RWByteAddressBuffer sums;

    void add(CellTable table, uint touch, uint firstSample, uint cells[kLanes], float2 additions[kLanes])
    {
        for (int lane = 0; lane < kLanes; lane++)
            if (!isZero(additions[lane]))
                addPair(sums, cells[lane], additions[lane]);
    }
}

void addPair(RWByteAddressBuffer sums, uint cell, float2 pair)
{
#if defined(TSNN_BACKEND_CPU)
    __intrinsic_asm "tsnn::atomicAddPair((uint64_t*)$0.data + $1, $2.x, $2.y)";
#elif defined(TSNN_BACKEND_MMA)
    __intrinsic_asm "tsnn::atomicAdd2((float*)$0.data + 2 * $1, $2)";
#else
    atomicAdd(sums, 8 * cell, pair.x);
    atomicAdd(sums, 8 * cell + 4, pair.y);
#endif
}
