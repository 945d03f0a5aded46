// What a thread of the CPU device knows of itself, and the working memory that it keeps.
#pragma once

namespace tsnn {

// The most threads that TSNN_LAB_THREADS allows, and the caller.
constexpr uint32_t kMaxThreads = 1025;

// The launcher sets both. A replica of an Accumulator goes with a slice of the launch, whichever
// thread runs it.
static thread_local uint32_t workerIndex, threadIndex;

template <class T>
static inline T lesser(T a, T b) { return b < a ? b : a; }

// Room for `count` values, which a thread keeps between launches. Each `Use` and type has its own.
// When it grows, it keeps what it held.
template <class T, class Use = T>
__attribute__((noinline)) static T* threadMemory(size_t count) {
    static struct { T* values; size_t count; } memories[kMaxThreads];
    auto& memory = memories[threadIndex];
    if (count > memory.count) {
        // The values begin at a cache line. The block's own address lies just before them.
        char* block = (char*)malloc(count * sizeof(T) + 64 + sizeof(void*));
        if (!block) abort();
        T* values = (T*)((uintptr_t(block) + sizeof(void*) + 63) & ~uintptr_t(63));
        ((void**)values)[-1] = block;
        if (memory.values) {
            memcpy(values, memory.values, memory.count * sizeof(T));
            free(((void**)memory.values)[-1]);
        }
        memory = {values, count};
    }
    return memory.values;
}

}  // namespace tsnn
