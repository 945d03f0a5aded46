// The list of touched cells on the CPU. See cells.slang.
#pragma once

#include "cpu_thread.h"

namespace tsnn {

template <class T, class Lanes>
static inline void storeAndPrefetch(T* target, const Lanes& values, uint32_t ahead) {
    __builtin_memcpy(target, &values, sizeof values);
    for (size_t byte = 0; byte < sizeof values; byte += 64)
        __builtin_prefetch((const char*)(target + ahead) + byte, 1, 2);
}

template <class T, class Lanes>
static inline void loadPadded(const T* source, uint32_t first, uint32_t end, T padding, Lanes* values) {
    constexpr uint32_t kCount = sizeof(Lanes) / sizeof(T);
    if (first + kCount <= end)
        __builtin_memcpy(values, source + first, sizeof(Lanes));
    else
        for (uint32_t i = 0; i < kCount; i++) ((T*)values)[i] = first + i < end ? source[first + i] : padding;
}

typedef float Pair __attribute__((vector_size(8), aligned(4), may_alias));

template <class T>
static inline T* zeroedScratch(size_t count) {
    return (T*)memset(threadMemory<T>(count + 1), 0, count * sizeof(T));
}

// Merges with a bit for each cell of the table. Counting the set bits before a cell's own gives its
// place among the touched cells.
static uint32_t mergeByMarks(uint32_t* __restrict cells, const Pair* __restrict additions,
                             Pair* __restrict sums, uint32_t length, uint32_t first,
                             uint32_t count) {
    const uint32_t words = count / 64 + 1;
    uint64_t* __restrict marks = zeroedScratch<uint64_t>(words);
    uint32_t* __restrict before = zeroedScratch<uint32_t>(words + 1);
    for (uint32_t i = 0; i < length; i++)
        marks[(cells[i] - first) / 64] |= uint64_t(1) << (cells[i] - first) % 64;
    for (uint32_t word = 0; word < words; word++)
        before[word + 1] = before[word] + __builtin_popcountll(marks[word]);
    for (uint32_t i = 0; i < length; i++) {
        const uint32_t cell = cells[i] - first;
        const uint64_t earlier = marks[cell / 64] & ((uint64_t(1) << cell % 64) - 1);
        sums[before[cell / 64] + __builtin_popcountll(earlier)] += additions[i];
    }
    for (uint32_t word = 0; word < words; word++)
        for (uint64_t left = marks[word]; left != 0; left &= left - 1)
            *cells++ = first + 64 * word + __builtin_ctzll(left);
    return before[words];
}

// A radix sort by the upper half of each key, a byte at a time. `spare` is as long as `keys`.
static void sortByUpperHalf(uint64_t* keys, uint64_t* spare, uint32_t length) {
    for (int shift = 32; shift < 64; shift += 8) {
        uint32_t starts[257] = {};
        for (uint32_t i = 0; i < length; i++) starts[(keys[i] >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++) starts[digit + 1] += starts[digit];
        for (uint32_t i = 0; i < length; i++) spare[starts[keys[i] >> shift & 255]++] = keys[i];
        uint64_t* sorted = spare;
        spare = keys;
        keys = sorted;
    }
}

static uint32_t mergeBySorting(uint32_t* cells, const Pair* additions, Pair* sums, uint32_t length) {
    uint64_t* keys = threadMemory<uint64_t>(2 * length);
    for (uint32_t i = 0; i < length; i++) keys[i] = uint64_t(cells[i]) << 32 | i;
    sortByUpperHalf(keys, keys + length, length);
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < length; i++) {
        distinct += i == 0 || keys[i] >> 32 != keys[i - 1] >> 32;
        cells[distinct - 1] = keys[i] >> 32;
        sums[distinct - 1] += additions[uint32_t(keys[i])];
    }
    return distinct;
}

// Rewrites a table's list as its distinct cells in ascending order, each with the sum of its
// additions, and returns their number. The work stays in the cache, and leaves the optimiser one
// ordered pass over memory.
__attribute__((noinline)) static uint32_t mergeTouches(uint32_t* cells, Pair* additions,
                                                       uint32_t length, uint32_t first,
                                                       uint32_t count) {
    Pair* sums = (Pair*)zeroedScratch<float>(2 * lesser(length, count));
    // Clearing the marks of a large table would cost more than sorting a short list.
    const uint32_t distinct = count / 1024 > length
                                  ? mergeBySorting(cells, additions, sums, length)
                                  : mergeByMarks(cells, additions, sums, length, first, count);
    __builtin_memcpy(additions, sums, distinct * sizeof(Pair));
    return distinct;
}

}  // namespace tsnn
