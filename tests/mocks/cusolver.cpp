// libcusolver.so. NVIDIA's header supplies each signature; solver.hpp lists the rules and the faults.
#include "cuda_flags.hpp"
#include "solver.hpp"

#include <cusolverDn.h>

#include <atomic>

#include <unistd.h>

using namespace solver;

struct cusolverDnParams {};
struct cusolverDnContext {
    gpu::Handle *handle = gpu::create_handle();
    gpu::Stream *stream = nullptr;
    bool is_deterministic = lists("MOCK_SOLVER_LACKS", "modes"), is_precise = is_deterministic;
};

namespace {

using Status = cusolverStatus_t;
using Type = cudaDataType;
constexpr Status OK = CUSOLVER_STATUS_SUCCESS;

char letter(Type type) { return type == CUDA_R_32F ? 's' : type == CUDA_R_64F ? 'd' : type == CUDA_C_32F ? 'c' : type == CUDA_C_64F ? 'z' : 0; }
char letter(cusolverEigMode_t mode) { return mode == CUSOLVER_EIG_MODE_VECTOR ? 'S' : mode == CUSOLVER_EIG_MODE_NOVECTOR ? 'N' : 0; }
char svd_letter(signed char job) { return job == 'N' || job == 'S' || job == 'A' ? job : 0; }

// The letter of a call whose arrays have these types, with its real values in `real`.
char type_of(std::initializer_list<Type> types, const Type *real = nullptr) {
    const Type first = *types.begin();
    const bool is_single = first == CUDA_R_32F || first == CUDA_C_32F;
    const bool agree = std::all_of(types.begin(), types.end(), [&](Type type) { return type == first; });
    require(agree && (!real || *real == (is_single ? CUDA_R_32F : CUDA_R_64F)), "a combination of types that cuSOLVER lacks");
    return letter(first);
}

size_t host_bytes(const Call &x) { return x.routine >= SYEVD || x.routine == GEQRF ? 24 * x.n + 1 : 0; }

Status query(cusolverDnHandle_t handle, const Call &x, size_t *device, size_t *host) {
    check_arguments(x);
    require(x.routine != GESVD || x.m * x.n <= 18918L * 18918, "sizes that overflow within gesvd");
    gpu::check(handle->handle);
    // These hold even for arrays that are not used.
    const bool is_svd = x.routine == GESVD || x.routine == GESVDP;
    if (is_too_large(x) || (is_svd && (x.c.ld < x.m || x.v.ld < x.n)) || (x.routine == GESVD && x.m < x.n)) return CUSOLVER_STATUS_INVALID_VALUE;
    // The algorithm depends on the mode.
    *device = workspace_length(x) * (gpu::emulation(handle->handle).is_on ? 2 : 1) * x.element_bytes();
    *host = host_bytes(x);
    return OK;
}

Status run(cusolverDnHandle_t handle, Call x, void *work, size_t bytes, void *host, size_t bytes_on_host, int *info, double *perturbation = nullptr) {
    size_t wanted, wanted_on_host;
    require(query(handle, x, &wanted, &wanted_on_host) == OK, "a call whose size query fails");
    require(bytes >= wanted && bytes_on_host >= wanted_on_host, "a workspace that is smaller than the query said");
    require(!bytes || reinterpret_cast<uintptr_t>(work) % 256 == 0, "a misaligned workspace");
    require(handle->is_deterministic && handle->is_precise, "a handle that was not set to repeatable results in full precision");
    require(x.is_double() || !gpu::setting("NVIDIA_TF32_OVERRIDE", 0), "single precision while a variable lowers it");
    x.wide_pivots = x.routine != SYTRF;
    thread_local bool gave_up;
    gave_up = false;
    Fault fault = submit(handle->handle, x, {{work, bytes}, {info, sizeof *info}, {}, host, bytes_on_host, perturbation, &gave_up, false, gpu::emulation(handle->handle)});
    // Part of geev runs on the host.
    if (fault == NONE && x.routine == GEEV) {
        static std::atomic<bool> is_running;
        require(!is_running.exchange(true), "before CUDA 13.0 Update 1, geev is not safe on two threads at once");
        usleep(2000);
        fault = gpu::wait(handle->stream);
        is_running = false;
    }
    switch (fault) {
    case NONE: return gave_up ? CUSOLVER_STATUS_INTERNAL_ERROR : OK;
    case OUT_OF_MEMORY: return CUSOLVER_STATUS_ALLOC_FAILED;
    case REFUSED: return CUSOLVER_STATUS_NOT_SUPPORTED;
    default: return CUSOLVER_STATUS_EXECUTION_FAILED;
    }
}

Status legacy_query(cusolverDnHandle_t handle, const Call &x, int *length) {
    require(x.a.ld * (x.routine == ORMQR ? x.k : x.n) <= INT32_MAX && x.c.ld * x.n <= INT32_MAX, "sizes that overflow a 32-bit routine");
    size_t bytes = 0, on_host;
    const Status status = query(handle, x, &bytes, &on_host);
    *length = bytes / x.element_bytes();
    return status;
}

Call potrf(cublasFillMode_t uplo, int64_t n, Type ta, const void *a, int64_t lda, Type compute) {
    return {.routine = POTRF, .type = type_of({ta, compute}), .m = n, .n = n, .a = {a, lda}, .uplo = ::letter(uplo)};
}
Call hetrf(cublasFillMode_t uplo, int64_t n, Type ta, const void *a, int64_t lda, const int64_t *pivots, Type compute) {
    require(ta == CUDA_C_32F || ta == CUDA_C_64F, "hetrf in a real type");
    return {.routine = HETRF, .type = type_of({ta, compute}), .m = n, .n = n, .a = {a, lda}, .vector = pivots, .uplo = ::letter(uplo)};
}
Call sytrf(char type, int n, const void *a, int lda, cublasFillMode_t uplo = CUBLAS_FILL_MODE_LOWER, const int *pivots = nullptr) {
    return {.routine = SYTRF, .type = type, .m = n, .n = n, .a = {a, lda}, .vector = pivots, .uplo = ::letter(uplo)};
}
Call geqrf(int64_t m, int64_t n, Type ta, const void *a, int64_t lda, Type tt, const void *tau, Type compute) {
    return {.routine = GEQRF, .type = type_of({ta, tt, compute}), .m = m, .n = n, .a = {a, lda}, .vector = tau};
}
Call syevd(cusolverEigMode_t job, cublasFillMode_t uplo, int64_t n, Type ta, const void *a, int64_t lda, Type tw, const void *w, Type compute) {
    return {.routine = SYEVD, .type = type_of({ta, compute}, &tw), .m = n, .n = n, .a = {a, lda}, .vector = w, .uplo = ::letter(uplo), .left = letter(job)};
}
Call gesvd(signed char left, signed char right, int64_t m, int64_t n, Type ta, const void *a, int64_t lda, Type ts, const void *s, Type tu, const void *u,
           int64_t ldu, Type tv, const void *v, int64_t ldv, Type compute) {
    return {.routine = GESVD, .type = type_of({ta, tu, tv, compute}, &ts), .m = m, .n = n, .a = {a, lda}, .vector = s, .c = {u, ldu}, .v = {v, ldv},
            .left = svd_letter(left), .right = svd_letter(right)};
}
template <class... Rest> Call gesvdp(cusolverEigMode_t job, int thin, Rest... rest) {
    const char both = letter(job) == 'S' && !thin ? 'A' : letter(job);
    Call x = gesvd(both, both, rest...);
    require(x.m >= x.n, "the mock has gesvdp only for tall matrices");
    x.routine = GESVDP;
    return x;
}
Call geev(cusolverEigMode_t left, cusolverEigMode_t right, int64_t n, Type ta, const void *a, int64_t lda, Type tw, const void *w, Type tl, const void *,
          int64_t ldl, Type tr, const void *r, int64_t ldr, Type compute) {
    require(letter(left) == 'N' && ldl >= 1, "geev has no left vectors");
    return {.routine = GEEV, .type = type_of({ta, tw, tl, tr, compute}), .m = n, .n = n, .a = {a, lda}, .vector = w, .v = {r, ldr}, .right = letter(right)};
}
Call getrf(int64_t m, int64_t n, Type ta, const void *a, int64_t lda, Type compute) {
    return {.routine = GETRF, .type = type_of({ta, compute}), .m = m, .n = n, .a = {a, lda}};
}
Call orgqr(char type, int m, int n, int k, const void *a, int lda, const void *tau) { return {ORGQR, type, m, n, k, {a, lda}, tau}; }
Call ormqr(char type, cublasSideMode_t side, cublasOperation_t trans, int m, int n, int k, const void *a, int lda, const void *tau, const void *c, int ldc) {
    return {.routine = ORMQR, .type = type, .m = m, .n = n, .k = k, .a = {a, lda}, .vector = tau, .c = {c, ldc}, .side = ::letter(side), .trans = ::letter(trans)};
}

} // namespace

Status cusolverDnCreate(cusolverDnHandle_t *handle) { return *handle = new cusolverDnContext, OK; }
Status cusolverDnDestroy(cusolverDnHandle_t handle) { return delete handle, OK; }
Status cusolverDnCreateParams(cusolverDnParams_t *params) { return *params = new cusolverDnParams, OK; }
Status cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    gpu::set_stream(handle->handle, handle->stream = reinterpret_cast<gpu::Stream *>(stream));
    return OK;
}
OPTIONAL("modes", cusolverDnSetDeterministicMode, [](auto handle, auto mode) { return handle->is_deterministic = mode == CUSOLVER_DETERMINISTIC_RESULTS, OK; })
OPTIONAL("modes", cusolverDnSetMathMode, [](auto handle, auto mode) {
    const bool emulates = gpu::emulation(handle->handle).is_on = mode == CUSOLVER_FP64_EMULATED_FIXEDPOINT_MATH;
    require(!emulates || !lists("MOCK_SOLVER_LACKS", "emulation"), "a mode that this release lacks");
    return handle->is_precise = mode == CUSOLVER_DEFAULT_MATH || emulates, OK;
})
#define SETTER(name, Value, field, setting) \
    OPTIONAL("emulation", cusolverDnSet##name, [](auto handle, Value value) { return gpu::emulation(handle->handle).field = setting, OK; })
SETTER(EmulationStrategy, cudaEmulationStrategy_t, is_eager, value == CUDA_EMULATION_STRATEGY_EAGER)
EMULATION_CONTROLS(SETTER)

// The linker sends the products of the private LAPACK here.
#define GEMM(name, type) \
    extern "C" void __real_##name(...); \
    extern "C" void __wrap_##name(const char *ta, const char *tb, const int *m, const int *n, const int *k, const void *alpha, const void *a, \
                                  const int *lda, const void *b, const int *ldb, const void *beta, void *c, const int *ldc) { \
        const gpu::Kernel x{type, 'g', 'L', 'L', char(toupper(*ta)), char(toupper(*tb)), 'N', *m, *n, *k, alpha, a, *lda, b, *ldb, beta, c, *ldc}; \
        if (!*m || !*n || !*k || !gpu::emulate(x, emulation)) __real_##name(ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1L, 1L); \
    }
GEMM(dgemm_, 'd')
GEMM(zgemm_, 'z')

// The lambdas take their types from the header's declarations.
#define AUTO_6 auto x0, auto x1, auto x2, auto x3, auto x4, auto x5
#define AUTO_7 AUTO_6, auto x6
#define AUTO_8 AUTO_7, auto x7
#define AUTO_9 AUTO_8, auto x8
#define AUTO_10 AUTO_9, auto x9
#define AUTO_15 AUTO_10, auto x10, auto x11, auto x12, auto x13, auto x14
#define AUTO_16 AUTO_15, auto x15
#define PASS_6 x0, x1, x2, x3, x4, x5
#define PASS_7 PASS_6, x6
#define PASS_8 PASS_7, x7
#define PASS_9 PASS_8, x8
#define PASS_10 PASS_9, x9
#define PASS_15 PASS_10, x10, x11, x12, x13, x14
#define PASS_16 PASS_15, x15

// A 64-bit routine with `count` arguments of its own. gesvdp has one more at the end.
#define QUERY(name, count) \
    OPTIONAL(#name, cusolverDnX##name##_bufferSize, \
             ([](auto handle, auto, AUTO_##count, size_t *device, size_t *host) { return query(handle, name(PASS_##count), device, host); }))
#define GENERIC(name, count) \
    QUERY(name, count) \
    OPTIONAL(#name, cusolverDnX##name, ([](auto handle, auto, AUTO_##count, auto... rest) { return run(handle, name(PASS_##count), rest...); }))

GENERIC(potrf, 6)
GENERIC(hetrf, 7)
GENERIC(geqrf, 8)
GENERIC(syevd, 9)
GENERIC(gesvd, 16)
GENERIC(gesvdp, 16)
GENERIC(geev, 15)
QUERY(getrf, 6)
OPTIONAL("getrf", cusolverDnXgetrf, ([](auto handle, auto, auto m, auto n, Type type, void *a, auto lda, int64_t *pivots, Type compute, auto... rest) {
             Call x = getrf(m, n, type, a, lda, compute);
             x.vector = pivots;
             return run(handle, x, rest...);
         }))
OPTIONAL("getrs", cusolverDnXgetrs,
         ([](auto handle, auto, auto trans, auto n, auto nrhs, Type ta, auto a, auto lda, auto pivots, Type tb, auto b, auto ldb, int *info) {
             const Call x{.routine = GETRS, .type = type_of({ta, tb}), .m = n, .n = n, .k = nrhs, .a = {a, lda}, .vector = pivots, .c = {b, ldb}, .trans = ::letter(trans)};
             return run(handle, x, nullptr, 0, nullptr, 0, info);
         }))

#define LEGACY(name, count, symbol, type) \
    OPTIONAL(#name, symbol##_bufferSize, ([](auto handle, AUTO_##count, int *length) { return legacy_query(handle, name(type, PASS_##count), length); })) \
    OPTIONAL(#name, symbol, ([](auto handle, AUTO_##count, auto *work, int length, int *info) { \
                 return run(handle, name(type, PASS_##count), work, length * sizeof *work, nullptr, 0, info); \
             }))
#define REFLECTORS(X, type, kind) LEGACY(orgqr, 6, cusolverDn##X##kind##gqr, type) LEGACY(ormqr, 10, cusolverDn##X##kind##mqr, type)

REFLECTORS(S, 's', or)
REFLECTORS(D, 'd', or)
REFLECTORS(C, 'c', un)
REFLECTORS(Z, 'z', un)

#define SYMMETRIC(X, type) \
    OPTIONAL("sytrf", cusolverDn##X##sytrf_bufferSize, \
             ([](auto handle, int n, auto *a, int lda, int *length) { return legacy_query(handle, sytrf(type, n, a, lda), length); })) \
    OPTIONAL("sytrf", cusolverDn##X##sytrf, ([](auto handle, auto uplo, int n, auto *a, int lda, int *pivots, auto *work, int length, int *info) { \
                 return run(handle, sytrf(type, n, a, lda, uplo, pivots), work, length * sizeof *work, nullptr, 0, info); \
             }))

SYMMETRIC(S, 's')
SYMMETRIC(D, 'd')
SYMMETRIC(C, 'c')
SYMMETRIC(Z, 'z')
