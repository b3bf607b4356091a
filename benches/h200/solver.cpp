// A stand-in for cuSOLVER that takes as long as it did on an H200. As in card.cpp, each constant is measured or
// assumed.
//
// It computes problems of order 160 at most, which is enough for a first-use check. Of a larger one it writes only
// pivots, tau, values, a factor's diagonal and info, so that the host's code after it has harmless numbers to work on.
#include "../../tests/mocks/reference.hpp"

#include <chrono>
#include <cmath>
#include <mutex>
#include <set>
#include <thread>

using namespace reference;

// card.cpp's. Takes `host_seconds` of this thread, and then queues a kernel.
extern "C" void card_run(void *stream, double host_seconds, double card_seconds);
extern "C" void card_note_diagonal(const void *first, size_t stride_bytes, size_t count, bool is_double);

namespace {

constexpr int REAL_ORDER = 160, INVALID_VALUE = 3;
// Measured, on a warm machine.
constexpr double LOADING_SECONDS = 0.04, SMALLEST_ORDER = 256;
// Assumed: what a call takes of the host, the rate of the card's memory, and the largest order that syevd accepts.
constexpr double LAUNCH_SECONDS = 20e-6, DEVICE_MEMORY = 4e12;
constexpr int LARGEST_SYEVD = 46000;

// Measured in double precision, for square matrices of order 256, 512, 1024 and so on. The times of other types, of
// other shapes and of orders beyond these are assumed to follow the flops.
struct Measured {
    // What the first call took beyond the second.
    double first_seconds;
    std::vector<double> seconds;
    // In units of n^2 elements.
    std::vector<double> workspace;
};

// getrs, with n columns, and orgqr were timed together with their factorisations, which are taken off.
// ormqr was not timed, and is assumed to have orgqr's rate. The stand-in exports no sytrf or hetrf.
const Measured &measured(const Call &x) {
    static const std::vector<double> SYEVD_ROOM{7.00, 4.75, 4.16, 4.07, 4.03, 4.02}, GESVD_ROOM{5.02, 3.76, 3.32, 3.14, 3.07};
    static const Measured
        getrf{0.0296, {0.0004, 0.0009, 0.0022, 0.0055, 0.0135, 0.0378, 0.1348}, {0.01, 0}},
        getrs{0.0003, {0.0003, 0.0007, 0.0014, 0.0029, 0.0093, 0.0399}, {0}},
        potrf_lower{0.0270, {0.0001, 0.0002, 0.0004, 0.0009, 0.0018, 0.0073, 0.0360}, {0}},
        potrf_upper{0.0270, {0.0002, 0.0004, 0.0009, 0.0021, 0.0048, 0.0139}, {0}},
        geqrf{0.0036, {0.0007, 0.0017, 0.0041, 0.0098, 0.0245, 0.0735}, {12.00, 4.00, 1.50, 0.62, 0.28, 0.13}},
        orgqr{0, {0.0001, 0.0002, 0.0005, 0.0014, 0.0049, 0.0230}, {1.75, 0.81, 0.39, 0.19, 0.09, 0.05}},
        syevd{0, {0.0020, 0.0046, 0.0105, 0.0263, 0.1090, 0.5512}, SYEVD_ROOM},
        syevd_values{0, {0.0019, 0.0042, 0.0098, 0.0245, 0.1002, 0.5037}, SYEVD_ROOM},
        gesvd{0.0275, {0.0190, 0.0503, 0.1281, 0.4297}, GESVD_ROOM},
        gesvd_values{0.0275, {0.0104, 0.0282, 0.0672, 0.1766, 0.6115}, GESVD_ROOM},
        gesvdp{0.0747, {0.0055, 0.0123, 0.0297, 0.0831, 0.2778, 1.2635}, {15.01, 7.01, 5.82, 5.39, 5.19, 5.10}},
        geev{0.1333, {0.0407, 0.0849, 0.2100, 0.5842, 1.8762}, {1.76, 1.01, 1.00}};
    const bool has_vectors = x.left != 'N' || x.right != 'N';
    switch (x.routine) {
    case GETRF: return getrf;
    case GETRS: return getrs;
    case POTRF: return x.uplo == 'L' ? potrf_lower : potrf_upper;
    case SYTRF:
    case HETRF: break;
    case GEQRF: return geqrf;
    case ORGQR:
    case ORMQR: return orgqr;
    case SYEVD: return has_vectors ? syevd : syevd_values;
    case GESVD: return has_vectors ? gesvd : gesvd_values;
    case GESVDP: return gesvdp;
    case GEEV: return geev;
    }
    abort();
}

// The order of the measured problem that has as many flops.
double equivalent_order(const Call &x) {
    const double m = x.m, n = x.n, k = x.k, least = std::min(m, n), most = std::max(m, n);
    double cube = least * least * (3 * most - least) / 2;
    if (x.routine == GETRS) cube = n * n * k;
    if (x.routine == ORGQR) cube = 3 * m * n * k - 1.5 * (m + n) * k * k + k * k * k;
    if (x.routine == ORMQR) cube = 3 * m * n * k - 1.5 * (x.side == 'L' ? n : m) * k * k;
    // A tall SVD is a QR, a square SVD, and the forming of U. The square one has about 16 times the flops of its QR.
    if (x.routine == GESVD || x.routine == GESVDP) cube = n * n * n + (m - n) * n * (x.left == 'A' ? m + n : 2 * n) * 1.5 / 16;
    return std::cbrt(cube * (x.is_complex() ? 4 : 1));
}

// Between the measurements a power of the order. Below them latency rules, and above them flops.
double seconds(const Call &x) {
    const auto &times = measured(x).seconds;
    const double place = std::log2(equivalent_order(x) / SMALLEST_ORDER), last = times.size() - 1;
    const double computing = place <= 0      ? times.front() * std::exp2(place)
                             : place >= last ? times.back() * std::exp2(3 * (place - last))
                                             : times[place] * std::pow(times[place + 1] / times[place], place - std::floor(place));
    return std::max(computing, double(x.m) * x.n * x.element_bytes() / DEVICE_MEMORY);
}

size_t workspace_bytes(const Call &x) {
    const auto &sizes = measured(x).workspace;
    const double place = std::clamp(std::log2(std::sqrt(double(x.m) * x.n) / SMALLEST_ORDER), 0.0, sizes.size() - 1.0);
    const double below = sizes[place], above = sizes[std::ceil(place)];
    return size_t((below + (above - below) * (place - std::floor(place))) * x.m * x.n) * x.element_bytes();
}

void leave_harmless_outputs(const Call &x) {
    const int64_t least = std::min(x.m, x.n);
    if (x.routine == GETRF || x.routine == POTRF || x.routine == GEQRF) card_note_diagonal(x.a.at, (x.a.ld + 1) * x.element_bytes(), least, x.is_double());
    for (int64_t i = 0; i < least; ++i) {
        if (x.routine == GETRF) x.set_pivot(i, i + 1);
        if (x.routine == GEQRF) x.set({x.vector}, i, 0, 0);
        if (x.routine == SYEVD) x.set_real(x.vector, i, 1 + double(i) / least);
        if (x.routine == GESVD || x.routine == GESVDP) x.set_real(x.vector, i, 2 - double(i) / least);
        if (x.routine == GEEV) x.set({x.vector}, i, 0, 1 + double(i) / least);
        if (x.routine == GEEV && !x.is_complex()) x.set_real(x.vector, least + i, 0);
    }
}

struct Handle { void *stream; };

int query(const Call &x, size_t *device, size_t *host) {
    *device = workspace_bytes(x), *host = 0;
    return x.routine == SYEVD && x.n > LARGEST_SYEVD ? INVALID_VALUE : 0;
}

bool is_first(const Call &x) {
    static std::mutex mutex;
    static auto &called = *new std::set<std::pair<Routine, char>>;
    const std::lock_guard lock(mutex);
    return called.insert({x.routine, x.type}).second;
}

int run(Handle *handle, Call x, int *info) {
    x.wide_pivots = true;
    card_run(handle->stream, LAUNCH_SECONDS + (is_first(x) ? measured(x).first_seconds : 0), seconds(x));
    *info = std::max({x.m, x.n, x.k}) <= REAL_ORDER ? compute(x) : (leave_harmless_outputs(x), 0);
    return 0;
}

// Of a cudaDataType.
char letter(int type) { return "sd??cz"[type]; }

using Size = int64_t;

} // namespace

extern "C" {

int cusolverDnCreate(Handle **handle) {
    static std::once_flag loaded;
    std::call_once(loaded, [] { std::this_thread::sleep_for(std::chrono::duration<double>(LOADING_SECONDS)); });
    *handle = new Handle{};
    return 0;
}
int cusolverDnDestroy(Handle *handle) { delete handle; return 0; }
int cusolverDnSetStream(Handle *handle, void *stream) { handle->stream = stream; return 0; }
int cusolverDnCreateParams(void **) { return 0; }

#define LIST(...) __VA_ARGS__
#define QUERY(name, parameters, ...) \
    int cusolverDnX##name##_bufferSize(Handle *, void *, LIST parameters, size_t *device, size_t *host) { return query({__VA_ARGS__}, device, host); }
#define GENERIC(name, parameters, ...) \
    QUERY(name, parameters, __VA_ARGS__) \
    int cusolverDnX##name(Handle *handle, void *, LIST parameters, void *, size_t, void *, size_t, int *info) { return run(handle, {__VA_ARGS__}, info); }
#define MATRIX int type, void *a, Size lda
#define FACTORS int, void *values, int, void *u, Size ldu, int, void *v, Size ldv, int
#define POLAR_JOB (!job ? 'N' : thin ? 'S' : 'A')
#define POLAR GESVDP, letter(type), m, n, 0, {a, lda}, values, {u, ldu}, {v, ldv}, 'L', 'L', 'N', POLAR_JOB, POLAR_JOB

GENERIC(potrf, (int uplo, Size n, MATRIX, int), POTRF, letter(type), n, n, 0, {a, lda}, nullptr, {}, {}, 'L', "LU"[uplo])
GENERIC(geqrf, (Size m, Size n, MATRIX, int, void *tau, int), GEQRF, letter(type), m, n, 0, {a, lda}, tau)
GENERIC(syevd, (int job, int uplo, Size n, MATRIX, int, void *values, int), SYEVD, letter(type), n, n, 0, {a, lda}, values, {}, {}, 'L', "LU"[uplo], 'N', "NS"[job])
GENERIC(gesvd, (char left, char right, Size m, Size n, MATRIX, FACTORS), GESVD, letter(type), m, n, 0, {a, lda}, values, {u, ldu}, {v, ldv}, 'L', 'L', 'N', left, right)
GENERIC(geev, (int, int job, Size n, MATRIX, FACTORS), GEEV, letter(type), n, n, 0, {a, lda}, values, {u, ldu}, {v, ldv}, 'L', 'L', 'N', 'N', "NS"[job])

QUERY(gesvdp, (int job, int thin, Size m, Size n, MATRIX, FACTORS), POLAR)
int cusolverDnXgesvdp(Handle *handle, void *, int job, int thin, Size m, Size n, MATRIX, FACTORS, void *, size_t, void *, size_t, int *info, double *perturbation) {
    *perturbation = 0;
    return run(handle, {POLAR}, info);
}

QUERY(getrf, (Size m, Size n, MATRIX, int), GETRF, letter(type), m, n, 0, {a, lda})
int cusolverDnXgetrf(Handle *handle, void *, Size m, Size n, MATRIX, void *pivots, int, void *, size_t, void *, size_t, int *info) {
    return run(handle, {GETRF, letter(type), m, n, 0, {a, lda}, pivots}, info);
}
int cusolverDnXgetrs(Handle *handle, void *, int trans, Size n, Size nrhs, MATRIX, void *pivots, int, void *b, Size ldb, int *info) {
    return run(handle, {GETRS, letter(type), n, n, nrhs, {a, lda}, pivots, {b, ldb}, {}, 'L', 'L', "NTC"[trans]}, info);
}

#define LEGACY(name, parameters, ...) \
    int cusolverDn##name##_bufferSize(Handle *, LIST parameters, int *length) { \
        const Call x{__VA_ARGS__}; \
        *length = workspace_bytes(x) / x.element_bytes(); \
        return 0; } \
    int cusolverDn##name(Handle *handle, LIST parameters, void *, int, int *info) { return run(handle, {__VA_ARGS__}, info); }
#define REFLECTORS(type, orgqr, ormqr) \
    LEGACY(orgqr, (int m, int n, int k, void *a, int lda, void *tau), ORGQR, type, m, n, k, {a, lda}, tau) \
    LEGACY(ormqr, (int side, int trans, int m, int n, int k, void *a, int lda, void *tau, void *c, int ldc), \
           ORMQR, type, m, n, k, {a, lda}, tau, {c, ldc}, {}, "LR"[side], 'L', "NTC"[trans])
REFLECTORS('s', Sorgqr, Sormqr) REFLECTORS('d', Dorgqr, Dormqr) REFLECTORS('c', Cungqr, Cunmqr) REFLECTORS('z', Zungqr, Zunmqr)

}
