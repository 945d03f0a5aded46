// Debug mode: finds the first index out of range, and the first NaN in the user's code.
// It comes before Slang's prelude. A checked kernel runs on one thread.
#pragma once

#include <cfenv>
#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

namespace tsnn {

// A line of the user's source, as in guards.h. `site` is zero elsewhere.
struct Place {
    unsigned site;
    bool inDerivative;
};

static Place place;
static std::vector<double> arguments;
static bool argumentIsNaN;
// The reports that runtime/_guards.py reads. Only the first fault and the first infinity are kept.
static std::string fault, infinity;

__attribute__((noinline)) static void keepFirst(std::string& report, const char* kind,
                                                int64_t index = 0, size_t count = 0) {
    if (!report.empty()) return;
    std::ostringstream words;
    words.precision(10);
    words << kind << ' ' << place.site << ' ' << place.inDerivative << ' ' << index << ' ' << count;
    for (double argument : arguments) words << ' ' << argument;
    report = words.str();
}

// The processor raises a flag when an operation makes a NaN or an infinity.
__attribute__((noinline)) static void moveTo(Place next) {
    const int raised = std::fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    if (raised) std::feclearexcept(raised);
    if (raised && place.site) {
        if (raised & ~FE_INVALID) keepFirst(infinity, "infinity");
        if (raised & FE_INVALID) keepFirst(fault, "nan");
    }
    place = next;
    if (argumentIsNaN && place.site) keepFirst(fault, "argument");
}

// Returns to the caller's line, once a function's result has been computed.
struct Frame {
    const Place caller = place;
    ~Frame() { moveTo(caller); }
};

static inline void beginCall() {
    arguments.clear();
    argumentIsNaN = false;
}

template <class Scalar, class Value>
static void noteArgument(const Value& value) {
    for (size_t i = 0; i < sizeof value / sizeof(Scalar); i++) {
        arguments.push_back(reinterpret_cast<const Scalar*>(&value)[i]);
        argumentIsNaN |= arguments.back() != arguments.back();
    }
}

static inline bool inRange(int64_t index, size_t count) {
    if (index >= 0 && size_t(index) < count) return true;
    keepFirst(fault, "index", index, count);
    return false;
}

}  // namespace tsnn

// The last launch's first fault, or else its first infinity, or else nothing.
extern "C" __attribute__((visibility("default"))) const char* tsnn_take_report() {
    static std::string taken;
    taken = tsnn::fault.empty() ? tsnn::infinity : tsnn::fault;
    tsnn::fault.clear();
    tsnn::infinity.clear();
    return taken.c_str();
}

#define TSNN_CHECKED
// Optimising would move arithmetic from one line to another.
#if defined(__clang__)
#define TSNN_IN_ORDER __attribute__((optnone, noinline))
#else
#define TSNN_IN_ORDER __attribute__((optimize("O0"), noinline))
#endif

#define SLANG_BOUND_CHECK(index, count) if (!tsnn::inRange(index, count)) index = 0;
#define SLANG_BOUND_CHECK_FIXED_ARRAY SLANG_BOUND_CHECK
#define SLANG_BOUND_CHECK_BYTE_ADDRESS(index, size, bytes) \
    if (!tsnn::inRange(index + size - 1, bytes)) index = 0;
