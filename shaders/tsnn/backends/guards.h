// Guards for the user's functions in C++ and CUDA: indices, whole-number division and loops.
// runtime/_job/_guards.py puts the calls into the emitted code. This comes before Slang's prelude.
//
// A site is a line of the user's source. Where the compiler can tell that an index is in range, a
// divisor is not zero or a loop is short, the guard compiles to nothing.
#pragma once

namespace tsnn {
// As in runtime/_guards.py and guards.slang.
enum Fault : unsigned { kNoFault, kBadIndex, kZeroDivisor, kOverflow, kEndlessLoop };
}

// Each defines TSNN_INLINE, TSNN_ANY_exp, TSNN_ANY_sin, TSNN_ANY_cos and:
//   void fail(Fault, site, index, count)   Reports a fault. It need not return.
//   bool goesOn(site, began)               Whether a long loop may continue. `began` starts at zero.
#if defined(__CUDACC__)
#include "cuda_guards.cuh"
#else
#include "cpu_guards.h"
#endif

namespace tsnn {

// Counts the turns of all the loops in one call of a function.
struct Turns {
    unsigned count = 0;
    unsigned long long began = 0;

    TSNN_INLINE bool next(unsigned site) {
        // With the test in this form, the compiler still unrolls a short loop, and so can still turn
        // the loop over lanes into SIMD instructions.
        if (__builtin_expect(++count < 512 || count % 512 != 0, 1)) return true;
        return goesOn(site, began);
    }
};

struct Index {
    unsigned site;
    long long value;

    TSNN_INLINE Index(unsigned site, long long value) : site(site), value(value) {}
    // An index into a buffer goes unchecked, since only the library's code can index one.
    TSNN_INLINE operator unsigned long long() const { return value; }

    TSNN_INLINE int within(unsigned count) const {
#if defined(TSNN_CHECKED)
        return inRange(value, count) ? value : 0;
#else
        if ((unsigned long long)value < count) return value;
        fail(kBadIndex, site, value, count);
        return 0;
#endif
    }
};

// Checked subscripts, which are inserted into the array, vector and matrix types of Slang's prelude.
#define TSNN_INDEXED(count) \
    TSNN_INLINE auto& operator[](tsnn::Index i) { return (*this)[size_t(i.within(count))]; } \
    TSNN_INLINE auto& operator[](tsnn::Index i) const { return (*this)[size_t(i.within(count))]; }

template <class Row, int Count>
TSNN_INLINE Row* operator+(Row (&rows)[Count], Index i) { return rows + i.within(Count); }

template <class Vector>
TSNN_INLINE auto elementPointer(unsigned site, Vector* vector, long long i) {
    return &vector->x + Index(site, i).within(sizeof *vector / sizeof vector->x);
}

template <class Vector>
TSNN_INLINE auto element(unsigned site, Vector vector, long long i) { return *elementPointer(site, &vector, i); }

// The first number of a matrix, a vector or a scalar.
template <class T> TSNN_INLINE auto first(T& m, int) -> decltype(&m.rows[0].x) { return &m.rows[0].x; }
template <class T> TSNN_INLINE auto first(T& v, int) -> decltype(&v.x) { return &v.x; }
template <class T> TSNN_INLINE T* first(T& scalar, long) { return &scalar; }

// Only whole numbers have `~`, so only they match this overload. A division of floats needs no check.
template <class A, class B>
TSNN_INLINE auto checkDivision(const A* a, B* b, int count, unsigned site, int) -> decltype(void(~*b)) {
    for (int i = 0; i < count; i++) {
        const bool isLowest = a[i] < 0 && (unsigned long long)a[i] << (65 - 8 * sizeof(A)) == 0;
        if (b[i] != 0 && !(isLowest && b[i] == B(-1))) continue;
        fail(b[i] == 0 ? kZeroDivisor : kOverflow, site, 0, 0);
        b[i] = 1;
    }
}

template <class A, class B>
TSNN_INLINE void checkDivision(const A*, B*, int, unsigned, long) {}

// `a / b` becomes `a / Site{site} / b`, which groups as the original did.
struct Site { unsigned site; };
template <class T> struct Dividend { T value; unsigned site; };

#define TSNN_DIVISION(op) \
    template <class T> \
    TSNN_INLINE Dividend<T> operator op(T value, Site at) { return {value, at.site}; } \
    template <class T, class U> \
    TSNN_INLINE auto operator op(Dividend<T> a, U b) { \
        checkDivision(first(a.value, 0), first(b, 0), sizeof b / sizeof *first(b, 0), a.site, 0); \
        return a.value op b; \
    }
TSNN_DIVISION(/)
TSNN_DIVISION(%)

}  // namespace tsnn
