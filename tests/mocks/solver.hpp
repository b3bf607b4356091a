// What the mocks of cuSOLVER and rocSOLVER share: the rules, and the faults that the real ones are known for.
//
// Only the arrays' own elements may be touched, and the workspace is scribbled on. Vectors have other signs than
// the reference's. syevd destroys both triangles, a failed potrf leaves garbage, and gesvdp perturbs a nearly
// singular matrix. gesvd loses digits at extreme scales, and aborts the process where the real one hangs on NaN.
// getrf and potrf turn NaN into finite factors with info 0. Each call is one step of `mock_arm`.
//
// MOCK_SOLVER_LACKS=geev,gesvdp   those functions are not there; also `modes`, for cuSOLVER's two, `emulation`, and
//                                   `sytrs`, by which rocSOLVER's sytrf is known to be sound
// MOCK_SOLVER_CORRUPT=syevd       that routine gives a wrong element, after MOCK_HONEST_SOLVES good calls of it;
//                                   with `emulation`, every routine in that mode
// MOCK_SOLVER_SILENT=zero         a failed getrf, potrf or sytrf gives info 0. With `nan`, they and geqrf also leave NaN
//                                   where the diagonal is next to zero
// MOCK_SOLVER_LARGEST=N           size queries fail above this order; syevd's does above 46,000 anyway
//
// `mock_stat` has solver_calls, and solver_getrf, solver_getrs, ... for each routine.
#pragma once

#include "gpu.hpp"
#include "inverted_blocks.hpp"
#include "reference.hpp"

#include <cmath>
#include <cstring>
#include <string>

namespace solver {

using namespace reference;
using gpu::require;

inline bool lists(const char *variable, const std::string &name) {
    return getenv(variable) && ("," + std::string(getenv(variable)) + ",").find("," + name + ",") != std::string::npos;
}

// Exports a function as `symbol`, which the vendor's header declares, unless `name` is lacking. `dlsym` runs the resolver.
#define OPTIONAL(name, symbol, ...) \
    extern "C" __attribute__((visibility("hidden"))) decltype(&symbol) find_##symbol() { \
        return solver::lists("MOCK_SOLVER_LACKS", name) ? nullptr : static_cast<decltype(&symbol)>(__VA_ARGS__); \
    } \
    extern "C" decltype(symbol) symbol __attribute__((ifunc("find_" #symbol)));

// A call's other memory.
struct Extras {
    gpu::Span workspace = {}, info = {}, off_diagonal = {};
    void *host_workspace = nullptr;
    size_t host_bytes = 0;
    double *perturbation = nullptr;
    // Set where geev meets NaN, which the real one answers with a status.
    bool *gave_up = nullptr;
    bool is_rocsolver = false;
    gpu::Emulation emulation = {};
};

// That of the routine that this thread is computing.
inline thread_local gpu::Emulation emulation;

inline bool is_too_large(const Call &x) { return std::max(x.m, x.n) > gpu::setting("MOCK_SOLVER_LARGEST", x.routine == SYEVD ? 46000 : 1L << 40); }

// In elements, and of about the real sizes.
inline size_t workspace_length(const Call &x) {
    const int64_t squares = x.routine == SYEVD ? 4 : x.routine == GESVD ? 3 : x.routine == GESVDP ? 5 : x.routine == GEEV ? 1 : 0;
    return x.routine == GETRS ? 0 : squares * x.m * x.n + 3 * (x.m + x.n) + 1;
}

inline void check_arguments(const Call &x) {
    require(x.type && x.side && x.uplo && x.trans && x.left && x.right, "a flag or a type that is not of its enumeration");
    require(x.m > 0 && x.n > 0 && (x.k > 0 || (x.routine != GETRS && x.routine != ORGQR && x.routine != ORMQR)), "a size that is not positive");
    require(x.trans != (x.is_complex() ? 'T' : 'C') || (x.routine == GETRS && x.is_complex()), "a transposition that this type lacks");
}

// A's triangle or whole, and how large and how finite it is.
struct Scan {
    double largest = 0;
    bool is_finite = true;
};

inline Scan replace_non_finite(const Call &x) {
    Scan scan;
    const bool is_triangle = x.routine == POTRF || x.routine == SYTRF || x.routine == HETRF || x.routine == SYEVD;
    for (int64_t col = 0; col < x.n; ++col) {
        for (int64_t row = 0; row < x.m; ++row) {
            if (is_triangle && (x.uplo == 'L' ? row < col : row > col)) continue;
            const Scalar value = is_triangle && x.routine != SYTRF && row == col ? x.get(x.a, row, col).real() : x.get(x.a, row, col);
            if (std::isfinite(value.real()) && std::isfinite(value.imag())) {
                scan.largest = std::max({scan.largest, std::abs(value.real()), std::abs(value.imag())});
            } else {
                scan.is_finite = false;
                x.set(x.a, row, col, 0);
            }
        }
    }
    return scan;
}

inline void fill(const Call &x, Array array, int64_t rows, int64_t cols, Scalar value) {
    for (int64_t i = 0; i < rows * cols; ++i) x.set(array, i % rows, i / rows, value);
}

inline void negate_odd_columns(const Call &x, Array array, int64_t rows, int64_t cols) {
    for (int64_t i = 0; i < rows * cols; ++i) {
        if (i / rows % 2) x.set(array, i % rows, i / rows, -x.get(array, i % rows, i / rows));
    }
}

inline void spoil_svd(const Call &x, const Scan &scan, const Extras &extras) {
    const int64_t least = std::min(x.m, x.n);
    const double first = x.real(x.vector, 0), epsilon = x.epsilon();
    if (x.left != 'N') negate_odd_columns(x, x.c, x.m, least);
    if (x.right != 'N' && x.routine == GESVDP) negate_odd_columns(x, x.v, x.n, least);
    for (int64_t i = 0; x.right != 'N' && x.routine == GESVD && i < least * x.n; ++i) {
        if (i % least % 2) x.set(x.v, i % least, i / least, -x.get(x.v, i % least, i / least));
    }
    if (x.routine == GESVD && scan.largest < (x.is_double() ? 1e-290 : 1e-30)) {
        for (int64_t i = 0; i < least; ++i) x.set_real(x.vector, i, x.real(x.vector, i) * (1 - (x.is_double() ? 8e-6 : 8e-3)));
    }
    if (x.routine == GESVDP) {
        const bool is_perturbed = x.real(x.vector, least - 1) < 64 * epsilon * first;
        *extras.perturbation = is_perturbed ? 2e5 * epsilon : 0;
        for (int64_t i = 0; is_perturbed && i < least; ++i) x.set_real(x.vector, i, x.real(x.vector, i) + 7000 * epsilon * first);
        if (x.left == 'N') fill(x, x.c, x.m, least, NAN), fill(x, x.v, x.n, least, NAN);
    }
    fill(x, x.a, x.m, x.n, NAN);
}

// rocSOLVER's syevd does not scale its matrix, and drops what is below a rounding of 1.
inline void round_eigenvalues_absolutely(const Call &x) {
    for (int64_t i = 0; i < x.n; ++i) x.set_real(x.vector, i, std::round(x.real(x.vector, i) / x.epsilon()) * x.epsilon());
}

inline void spoil_small_diagonal(const Call &x) {
    const double least = 64 * x.epsilon() * std::abs(x.get(x.a, 0, 0));
    for (int64_t i = 0; i < std::min(x.m, x.n); ++i) {
        const Scalar element = x.get(x.a, i, i);
        if ((x.routine == POTRF ? element.real() : std::abs(element)) <= least) x.set(x.a, i, i, NAN);
    }
}

// Computes on the contents of the device's arrays, and gives info.
inline int execute(const Call &x, const Extras &extras) {
    const bool reads_all_of_a = x.routine != GETRS && x.routine != GEQRF && x.routine != ORGQR && x.routine != ORMQR;
    const Scan scan = reads_all_of_a ? replace_non_finite(x) : Scan{};
    require(scan.is_finite || x.routine != GESVD, "gesvd never returns from a matrix with NaN or Inf");
    if (!scan.is_finite && x.routine == GEEV) return *extras.gave_up = true, 0;
    if (!scan.is_finite && (x.routine == SYEVD || x.routine == GESVDP)) return x.n;
    for (int64_t i = 0; x.routine == GETRS && i < x.n; ++i) require(x.pivot(i) >= 1 && x.pivot(i) <= x.m, "a pivot beyond the matrix");

    const int info = extras.is_rocsolver && inverts_blocks(x) ? factor_by_inverses(x) : compute(x);
    if (getenv("MOCK_SOLVER_SILENT") && (x.routine == GETRF || x.routine == POTRF || x.routine == SYTRF || x.routine == GEQRF)) {
        if (lists("MOCK_SOLVER_SILENT", "nan")) spoil_small_diagonal(x);
        return 0;
    }
    if (x.routine == SYEVD && extras.is_rocsolver) round_eigenvalues_absolutely(x);
    if (x.routine == POTRF && info) fill(x, x.a, x.n, x.n, 0.25);
    if (x.routine == SYEVD && x.left != 'N') negate_odd_columns(x, x.a, x.n, x.n);
    if ((x.routine == SYEVD && x.left == 'N') || x.routine == GEEV) fill(x, x.a, x.n, x.n, NAN);
    if (x.routine == GESVD || x.routine == GESVDP) spoil_svd(x, scan, extras);
    return scan.is_finite ? info : 0;
}

// The first number of the routine's chief result.
inline void corrupt(const Call &x) {
    const void *result = x.routine == GETRS || x.routine == ORMQR ? x.c.at : x.routine >= SYEVD ? x.vector : x.a.at;
    x.set_real(result, 0, x.real(result, 0) + 0.5 * std::max(1.0, std::abs(x.real(result, 0))));
}

// Queues a call, whose arrays are addresses on the device.
inline Fault submit(gpu::Handle *handle, const Call &call, const Extras &extras) {
    check_arguments(call);
    const Call &x = call;
    const int64_t least = std::min(x.m, x.n), reflected = x.side == 'L' ? x.m : x.n;
    const auto matrix = [&](Array array, int64_t rows, int64_t cols) {
        require(array.ld >= rows, "a leading dimension below the rows");
        return gpu::Span{array.at, size_t((cols - 1) * array.ld + rows) * x.element_bytes()};
    };
    const auto vector = [&](int64_t length, size_t bytes) { return gpu::Span{x.vector, length * bytes}; };
    gpu::Span a = x.only_swaps ? gpu::Span{} : x.routine == ORMQR ? matrix(x.a, reflected, x.k) : matrix(x.a, x.m, x.n), list = {}, c = {}, v = {};
    switch (x.routine) {
    case GETRS: c = matrix(x.c, x.m, x.k); [[fallthrough]];
    case SYTRF:
    case HETRF:
    case GETRF: list = vector(least, x.wide_pivots ? 8 : 4); break;
    case POTRF: break;
    case GEQRF: list = vector(least, x.element_bytes()); break;
    case ORMQR: c = matrix(x.c, x.m, x.n); [[fallthrough]];
    case ORGQR: list = vector(x.k, x.element_bytes()); break;
    case GESVD:
    case GESVDP:
        // Nothing promises that gesvdp can do without them.
        if (x.left != 'N' || x.routine == GESVDP) c = matrix(x.c, x.m, x.left == 'A' ? x.m : least);
        if (x.right != 'N' || x.routine == GESVDP) v = matrix(x.v, x.right == 'A' ? x.n : least, x.n);
        [[fallthrough]];
    case SYEVD: list = vector(least, x.real_bytes()); break;
    case GEEV:
        list = vector(2 * x.n, x.real_bytes());
        if (x.right != 'N') v = matrix(x.v, x.n, x.n);
        break;
    }
    const char *const name = NAMES[x.routine];
    return gpu::solve(handle, name, x.type, {a, list, c, v, extras.info, extras.workspace, extras.off_diagonal}, [=](char *const *contents, long number) {
        Call x = call;
        x.a.at = contents[0], x.vector = contents[1], x.c.at = contents[2], x.v.at = contents[3];
        std::fill_n(contents[5], extras.workspace.bytes, 0x7f);
        std::fill_n(contents[6], extras.off_diagonal.bytes, 0x7f);
        std::fill_n(static_cast<char *>(extras.host_workspace), extras.host_bytes, 0x7f);
        emulation = extras.emulation;
        const int info = execute(x, extras);
        // A routine that cannot fail need not write it.
        if (contents[4] && x.routine != GETRS) memcpy(contents[4], &info, sizeof info);
        if (lists("MOCK_SOLVER_CORRUPT", name) && number > gpu::setting("MOCK_HONEST_SOLVES", 0)) corrupt(x);
        if (lists("MOCK_SOLVER_CORRUPT", "emulation") && emulation.is_on) corrupt(x);
    });
}

} // namespace solver
