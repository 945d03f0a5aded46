// Debug mode: finds the first index out of range, and the first NaN in the user's code.
// It comes before Slang's prelude. A checked kernel runs on one thread.
#pragma once

namespace tsnn {

// A line of the user's source, as in guards.h. `site` is zero elsewhere.
struct Place {
    uint32_t site, inDerivative;
};

constexpr uint32_t kKeptArguments = 24;

// The values that the user's function was last called with.
struct Call {
    uint64_t count;
    double arguments[kKeptArguments];
};

// `Finding` in runtime/_guards.py mirrors these two.
enum Kind : uint32_t { kNothing, kIndex, kNaN, kNaNArgument, kInfinity };
struct Finding {
    Kind kind;
    Place place;
    int64_t index;
    uint64_t length;
    Call call;
};

static Place place;
static Call call;
static bool argumentIsNaN;

}  // namespace tsnn

// A launch's first fault, and its first infinity. The host reads and clears them.
TSNN_EXPORTED tsnn::Finding tsnn_fault = {};
TSNN_EXPORTED tsnn::Finding tsnn_infinity = {};

namespace tsnn {

__attribute__((noinline)) static void keepFirst(Finding& kept, Kind kind, int64_t index = 0, size_t length = 0) {
    if (kept.kind == kNothing) kept = {kind, place, index, length, call};
}

// The processor raises a flag when an operation makes a NaN or an infinity. This clears them.
#if defined(__aarch64__)
constexpr uint32_t kMadeNaN = 1, kMadeInfinity = 2 | 4;
static inline uint32_t takeFlags() {
    const uint64_t status = __builtin_arm_rsr64("fpsr");
    __builtin_arm_wsr64("fpsr", status & ~uint64_t(kMadeNaN | kMadeInfinity));
    return status;
}
#else
constexpr uint32_t kMadeNaN = 1, kMadeInfinity = 4 | 8;
static inline uint32_t takeFlags() {
    const uint32_t status = __builtin_ia32_stmxcsr();
    if (status & (kMadeNaN | kMadeInfinity)) __builtin_ia32_ldmxcsr(status & ~(kMadeNaN | kMadeInfinity));
    return status;
}
#endif

__attribute__((noinline)) static void moveTo(Place next) {
    const uint32_t raised = takeFlags();
    if (place.site && raised & kMadeInfinity) keepFirst(tsnn_infinity, kInfinity);
    if (place.site && raised & kMadeNaN) keepFirst(tsnn_fault, kNaN);
    place = next;
    if (argumentIsNaN && place.site) keepFirst(tsnn_fault, kNaNArgument);
}

// Returns to the caller's line, once a function's result has been computed.
struct Frame {
    const Place caller = place;
    ~Frame() { moveTo(caller); }
};

static inline void beginCall() {
    call.count = 0;
    argumentIsNaN = false;
}

template <class Scalar, class Value>
static void noteArgument(const Value& value) {
    for (size_t i = 0; i < sizeof value / sizeof(Scalar); i++, call.count++) {
        const double argument = reinterpret_cast<const Scalar*>(&value)[i];
        if (call.count < kKeptArguments) call.arguments[call.count] = argument;
        argumentIsNaN |= argument != argument;
    }
}

static inline bool inRange(int64_t index, size_t length) {
    if (index >= 0 && size_t(index) < length) return true;
    keepFirst(tsnn_fault, kIndex, index, length);
    return false;
}

}  // namespace tsnn

#define TSNN_CHECKED
// Optimising would move arithmetic from one line to another.
#define TSNN_IN_ORDER __attribute__((optnone, noinline))

#define SLANG_BOUND_CHECK(index, count) if (!tsnn::inRange(index, count)) index = 0;
#define SLANG_BOUND_CHECK_FIXED_ARRAY SLANG_BOUND_CHECK
#define SLANG_BOUND_CHECK_BYTE_ADDRESS(index, size, bytes) \
    if (!tsnn::inRange(index + size - 1, bytes)) index = 0;
