// The PTX instructions that the mma back end uses. A pair of halves travels as one `unsigned`, so no CUDA
// header is needed. Everything here runs on sm_75; newer parts get their faster forms.
//
// Instructions that the whole warp must run are volatile. The compiler would otherwise move one
// into a branch that only the lanes that use its result take.
#pragma once

namespace tsnn {

#define TSNN_DEVICE static __device__ __forceinline__

// c + a b for a 16x16 `a` and a 16x8 `b`, summed in float32.
TSNN_DEVICE float4 mmaFloat(uint4 a, uint2 b, float4 c) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#else
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
#endif
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return c;
}

// The same, summed in half precision.
TSNN_DEVICE uint2 mmaHalf(uint4 a, uint2 b, uint2 c) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
#else
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%6}, {%0,%1};"
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%4,%5}, {%7}, {%0,%1};"
#endif
        : "+r"(c.x), "+r"(c.y)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return c;
}

#if __CUDA_ARCH__ >= 800
// c + a b for a 16x8 `a` and an 8x8 `b`, of whose floats only the 11 leading bits count.
TSNN_DEVICE float4 mmaTf32(float4 a, float2 b, float4 c) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(__float_as_uint(a.x)), "r"(__float_as_uint(a.y)), "r"(__float_as_uint(a.z)), "r"(__float_as_uint(a.w)),
          "r"(__float_as_uint(b.x)), "r"(__float_as_uint(b.y)));
    return c;
}
#endif

TSNN_DEVICE unsigned transpose8x8(unsigned matrix) {
    unsigned result;
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
    return result;
}

TSNN_DEVICE unsigned packHalves(float2 pair) {
    unsigned result;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;"
#else
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
#endif
        : "=r"(result) : "f"(pair.x), "f"(pair.y));
    return result;
}

TSNN_DEVICE float2 unpackHalves(unsigned pair) {
    float2 result;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(result.x), "=f"(result.y) : "r"(pair));
    return result;
}

// The halves of `pair` where those of `test` are positive, and zero elsewhere.
TSNN_DEVICE unsigned keepWherePositive(unsigned pair, unsigned test) {
    unsigned mask;
    asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(test), "r"(0));
    return pair & mask;
}

TSNN_DEVICE unsigned rectify(unsigned pair) {
#if __CUDA_ARCH__ >= 800
    // If the result overwrote its operand, the assembler would run `wgmma` products one at a time.
    unsigned result;
    asm("max.f16x2 %0, %1, %2;" : "=r"(result) : "r"(pair), "r"(0));
    return result;
#else
    return keepWherePositive(pair, pair);
#endif
}

// With h = x / 2 and t = tanh h, SiLU is h + h t and its slope is (1 + t + h (1 - t t)) / 2.
TSNN_DEVICE unsigned silu(unsigned pair) {
    asm("{ .reg .b32 h, t; mul.f16x2 h, %0, %1; tanh.approx.f16x2 t, h; fma.rn.f16x2 %0, h, t, h; }"
        : "+r"(pair) : "r"(0x38003800));
    return pair;
}

TSNN_DEVICE unsigned siluGradient(unsigned pair, unsigned gradient) {
    asm("{ .reg .b32 h, t, s; mul.f16x2 h, %1, %2; tanh.approx.f16x2 t, h; neg.f16x2 s, t;"
        "fma.rn.f16x2 s, s, t, %3; fma.rn.f16x2 s, s, h, t; fma.rn.f16x2 s, s, %2, %2;"
        "mul.f16x2 %0, %0, s; }"
        : "+r"(gradient) : "r"(pair), "r"(0x38003800), "r"(0x3c003c00));
    return gradient;
}

TSNN_DEVICE unsigned lerpHalves(unsigned from, unsigned to, float share) {
    unsigned result;
    asm("{ .reg .b32 gap; sub.f16x2 gap, %2, %1; fma.rn.f16x2 %0, gap, %3, %1; }"
        : "=r"(result) : "r"(from), "r"(to), "r"(packHalves(make_float2(share, share))));
    return result;
}

TSNN_DEVICE float clipped(float x, float limit) {
#if __CUDA_ARCH__ >= 860
    asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
    return x;
#else
    return fminf(fmaxf(x, -limit), limit);
#endif
}

// Hides a value from the compiler, which would otherwise keep an activation's float32 intermediates
// from the forward pass for the backward pass, and spill them.
TSNN_DEVICE unsigned opaque(unsigned pair) {
    asm volatile("" : "+r"(pair));
    return pair;
}

// See hints.slang.
TSNN_DEVICE unsigned settled(unsigned index) {
    asm("" : "+r"(index));
    return index;
}

template <class T>
TSNN_DEVICE T* settled(T* address) {
    asm("" : "+l"(address));
    return address;
}

// A zero that not even the assembler can tell is zero. It is the size of dynamic shared memory, so no
// launch may have any.
TSNN_DEVICE unsigned hiddenZero() {
    unsigned zero;
    asm volatile("mov.u32 %0, %%dynamic_smem_size;" : "=r"(zero));
    return zero;
}

// Returns the warp's index in its group, from a shuffle, which tells the compiler that a branch on it
// cannot split a warp.
TSNN_DEVICE unsigned beginWarp(unsigned threadInGroup) {
#if __CUDA_ARCH__ >= 900
    // The launch may begin before the last one's results are visible. The exit is never taken, but
    // keeps the assembler from moving read-only loads before the wait.
    asm volatile("{ .reg .pred p; griddepcontrol.wait; setp.ne.u32 p, %0, 0; @p exit; }" :: "r"(hiddenZero()) : "memory");
#endif
    return __shfl_sync(~0u, threadInGroup / 32, 0);
}

TSNN_DEVICE void atomicAdd4(float* target, float4 v) {
#if __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.v4.f32 [%0], {%1,%2,%3,%4};"
                 :: "l"(target), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w));
#else
    atomicAdd(target, v.x);
    atomicAdd(target + 1, v.y);
    atomicAdd(target + 2, v.z);
    atomicAdd(target + 3, v.w);
#endif
}

TSNN_DEVICE void atomicAdd2(float* target, float2 v) {
#if __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.v2.f32 [%0], {%1,%2};" :: "l"(target), "f"(v.x), "f"(v.y));
#else
    atomicAdd(target, v.x);
    atomicAdd(target + 1, v.y);
#endif
}

TSNN_DEVICE void atomicAddHalves(unsigned* target, unsigned pair) {
    asm volatile("red.global.add.noftz.f16x2 [%0], %1;" :: "l"(target), "r"(pair));
}

// Shared memory that a kernel pays for only if it uses it. `Use` tells the arrays apart.
template <int Use, int Rows>
TSNN_DEVICE unsigned sharedAddress() {
    __shared__ __align__(128) uint4 rows[Rows];
    return __cvta_generic_to_shared(rows);
}

// For `ldmatrix`, each thread gives the address of one row of four 8x8 matrices.
#define TSNN_LOAD_SHARED(name, instruction)                                                     \
    TSNN_DEVICE uint4 name(unsigned address) {                                                  \
        uint4 v;                                                                                \
        asm volatile(instruction " {%0,%1,%2,%3}, [%4];"                                        \
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address) : "memory");   \
        return v;                                                                               \
    }

TSNN_LOAD_SHARED(loadShared, "ld.shared.v4.b32")
TSNN_LOAD_SHARED(loadMatrices, "ldmatrix.sync.aligned.m8n8.x4.shared.b16")
TSNN_LOAD_SHARED(loadMatricesTransposed, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16")

TSNN_DEVICE uint2 loadSharedPair(unsigned address) {
    uint2 v;
    asm volatile("ld.shared.v2.b32 {%0,%1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(address) : "memory");
    return v;
}

TSNN_DEVICE void storeShared(unsigned address, unsigned word) {
    asm volatile("st.shared.b32 [%0], %1;" :: "r"(address), "r"(word) : "memory");
}

TSNN_DEVICE void storeShared(unsigned address, uint2 v) {
    asm volatile("st.shared.v2.b32 [%0], {%1,%2};" :: "r"(address), "r"(v.x), "r"(v.y) : "memory");
}

TSNN_DEVICE void storeShared(unsigned address, uint4 v) {
    asm volatile("st.shared.v4.b32 [%0], {%1,%2,%3,%4};"
                 :: "r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

// `SharedRows.storeOperand`.
TSNN_DEVICE void storeMatrices(unsigned address, unsigned lane, unsigned side, bool full, uint4 v) {
#if __CUDA_ARCH__ >= 900
    if (full) {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};"
                     :: "r"(address + 16 * (lane / 16 * side + lane % 16)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
                     : "memory");
        return;
    }
#endif
    address += 4 * lane;
    storeShared(address, v.x);
    storeShared(address + 16 * side, v.z);
    if (!full) return;
    storeShared(address + 128, v.y);
    storeShared(address + 128 + 16 * side, v.w);
}

}  // namespace tsnn
