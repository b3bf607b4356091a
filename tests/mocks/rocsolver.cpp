// librocsolver.so, from ROCm 5's header; solver.hpp lists the rules and the faults. It must be lent its workspace:
// the real one would otherwise take memory beyond any budget. It has no getrs, since the real one inverts diagonal
// blocks; laswp goes by that name in the switches and the numbers. Large getrf and potrf invert them too, and syevd
// does not scale its matrix.
//
// With MOCK_SOLVER_ABORTS=FILE it was built for other cards: a routine adds a line to that file and aborts.
#include "rocm_flags.hpp"
#include "solver.hpp"

#include <rocsolver/rocsolver.h>

using namespace solver;

namespace {

char job(rocblas_evect job) { return job == rocblas_evect_original ? 'S' : job == rocblas_evect_none ? 'N' : 0; }
char job(rocblas_svect job) { return job == rocblas_svect_all ? 'A' : job == rocblas_svect_singular ? 'S' : job == rocblas_svect_none ? 'N' : 0; }

rocblas_status run(rocblas_handle given, const Call &x, int *info = nullptr, void *off_diagonal = nullptr) {
    auto *handle = reinterpret_cast<gpu::Handle *>(given);
    check_arguments(x);
    require(x.a.ld * (x.routine == ORMQR ? x.k : x.n) <= INT32_MAX, "sizes that overflow a 32-bit routine");
    require(x.routine != SYEVD || x.n < 32768, "an order that overflows within syevd");
    gpu::check(handle);
    gpu::Rocblas &state = gpu::rocblas(handle);
    const size_t wanted = workspace_length(x) * x.element_bytes();
    if (state.is_querying) {
        if (is_too_large(x)) return rocblas_status_invalid_size;
        const bool increases = wanted > state.queried_bytes;
        state.queried_bytes = std::max(state.queried_bytes, wanted);
        return increases ? rocblas_status_size_increased : rocblas_status_size_unchanged;
    }
    if (FILE *log = getenv("MOCK_SOLVER_ABORTS") ? fopen(getenv("MOCK_SOLVER_ABORTS"), "a") : nullptr) {
        fputs("abort\n", log);
        fclose(log);
        abort();
    }
    require(!state.has_atomics, "with atomics, results do not repeat");
    const gpu::Span workspace = x.only_swaps ? gpu::Span{} : state.workspace;
    require(x.only_swaps || (workspace.bytes > 0 && workspace.bytes >= wanted), "a workspace that is smaller than the query said");
    require(reinterpret_cast<uintptr_t>(workspace.address) % 64 == 0, "a misaligned workspace");
    const bool has_info = x.routine == GETRF || x.routine == POTRF || x.routine == SYTRF || x.routine >= SYEVD;
    const size_t off_diagonal_bytes = x.routine >= SYEVD ? std::min(x.m, x.n) * x.real_bytes() : 0;
    switch (submit(handle, x, {.workspace = workspace, .info = {info, has_info * sizeof *info}, .off_diagonal = {off_diagonal, off_diagonal_bytes}, .is_rocsolver = true})) {
    case NONE: return rocblas_status_success;
    case OUT_OF_MEMORY: return rocblas_status_memory_error;
    case REFUSED: return rocblas_status_not_implemented;
    default: return rocblas_status_internal_error;
    }
}

// Each takes its pointers' types from the header's declaration.
template <char type> struct Routines {
    static constexpr auto getrf = [](auto handle, int m, int n, auto *a, int lda, int *pivots, int *info) {
        return run(handle, {GETRF, type, m, n, 0, {a, lda}, pivots}, info);
    };
    static constexpr auto getrs = [](auto handle, int cols, auto *a, int lda, int first, int last, const int *pivots, int direction) {
        require(first >= 1 && first <= last && abs(direction) == 1, "an empty range of swaps, or a stride");
        const char trans = direction > 0 ? 'N' : type == 'c' || type == 'z' ? 'C' : 'T';
        return run(handle, {.routine = GETRS, .type = type, .m = lda, .n = last, .k = cols, .vector = pivots, .c = {a, lda}, .trans = trans, .only_swaps = true, .first_swap = first});
    };
    static constexpr auto potrf = [](auto handle, rocblas_fill uplo, int n, auto *a, int lda, int *info) {
        return run(handle, {.routine = POTRF, .type = type, .m = n, .n = n, .a = {a, lda}, .uplo = letter(uplo)}, info);
    };
    static constexpr auto sytrf = [](auto handle, rocblas_fill uplo, int n, auto *a, int lda, int *pivots, int *info) {
        require(!lists("MOCK_SOLVER_LACKS", "sytrs"), "sytrf in a release in which it has a race");
        return run(handle, {.routine = SYTRF, .type = type, .m = n, .n = n, .a = {a, lda}, .vector = pivots, .uplo = letter(uplo)}, info);
    };
    static constexpr auto geqrf = [](auto handle, int m, int n, auto *a, int lda, auto *tau) { return run(handle, {GEQRF, type, m, n, 0, {a, lda}, tau}); };
    static constexpr auto orgqr = [](auto handle, int m, int n, int k, auto *a, int lda, auto *tau) { return run(handle, {ORGQR, type, m, n, k, {a, lda}, tau}); };
    static constexpr auto ormqr = [](auto handle, rocblas_side side, rocblas_operation trans, int m, int n, int k, auto *a, int lda, auto *tau, auto *c, int ldc) {
        return run(handle, {.routine = ORMQR, .type = type, .m = m, .n = n, .k = k, .a = {a, lda}, .vector = tau, .c = {c, ldc}, .side = letter(side), .trans = letter(trans)});
    };
    static constexpr auto syevd = [](auto handle, rocblas_evect vectors, rocblas_fill uplo, int n, auto *a, int lda, auto *values, auto *e, int *info) {
        return run(handle, {.routine = SYEVD, .type = type, .m = n, .n = n, .a = {a, lda}, .vector = values, .uplo = letter(uplo), .left = job(vectors)}, info, e);
    };
    static constexpr auto gesvd = [](auto handle, rocblas_svect left, rocblas_svect right, int m, int n, auto *a, int lda, auto *values, auto *u, int ldu,
                                     auto *v, int ldv, auto *e, rocblas_workmode mode, int *info) {
        require(mode == rocblas_outofplace || mode == rocblas_inplace, "a flag that is not of its enumeration");
        const Call x{.routine = GESVD, .type = type, .m = m, .n = n, .a = {a, lda}, .vector = values, .c = {u, ldu}, .v = {v, ldv}, .left = job(left), .right = job(right)};
        return run(handle, x, info, e);
    };
};

} // namespace

rocblas_status rocsolver_get_version_string(char *text, size_t room) { return snprintf(text, room, "double"), rocblas_status_success; }

#define ROUTINE(x, name, spelling) OPTIONAL(#name, rocsolver_##x##spelling, Routines<*#x>::name)
#define ROUTINES(x, orgqr_name, ormqr_name, syevd_name) \
    ROUTINE(x, getrf, getrf) ROUTINE(x, getrs, laswp) ROUTINE(x, potrf, potrf) ROUTINE(x, geqrf, geqrf) ROUTINE(x, gesvd, gesvd) \
    ROUTINE(x, orgqr, orgqr_name) ROUTINE(x, ormqr, ormqr_name) ROUTINE(x, syevd, syevd_name) ROUTINE(x, sytrf, sytrf)

ROUTINES(s, orgqr, ormqr, syevd)
ROUTINES(d, orgqr, ormqr, syevd)
ROUTINES(c, ungqr, unmqr, heevd)
ROUTINES(z, ungqr, unmqr, heevd)

// It is newer than the header, and is only looked for.
extern "C" void rocsolver_dsytrs();
OPTIONAL("sytrs", rocsolver_dsytrs, [] { require(false, "the mock has no sytrs"); })
