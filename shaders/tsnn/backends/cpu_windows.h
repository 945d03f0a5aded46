// What a library on Windows usually gets from a C runtime's start-up code. See cpu_system.h.
#pragma once

extern "C" {

// The loader gives each thread a copy of the bytes between these two, for `thread_local` variables.
// The linker sorts the sections by name, and finds the directory by the name `_tls_used`.
__attribute__((section(".tls"), aligned(64), used)) char _tls_start = 0;
__attribute__((section(".tls$ZZZ"), used)) char _tls_end = 0;
uint32_t _tls_index;
struct TlsDirectory {
    const void *start, *end, *index, *callbacks;
    uint32_t zeroFill, characteristics;
};
__attribute__((used)) extern const TlsDirectory _tls_used = {&_tls_start, &_tls_end, &_tls_index};

// A function with a large frame calls this to grow the stack. ntdll has it under another name.
__asm__(".text\n.globl ___chkstk_ms\n___chkstk_ms: jmp *__imp___chkstk(%rip)");

// The compiler merges a sine and a cosine of one angle into these, which Windows lacks.
__attribute__((optnone)) void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }
__attribute__((optnone)) void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }

// Slang's prelude names it.
static inline long _InterlockedExchangeAdd(long* sum, long value) { return __sync_fetch_and_add(sum, value); }
}
