// The bridge to oneMKL's LAPACK. It is a library of its own, so that BLAS works without it and does not wait
// for it to load. No exception leaves it.
//
// The structures and functions here are declared again in api.rs. The bridge's file name carries
// a version, which must change whenever they do. A new routine needs none, since an older bridge says that it lacks it.

#include "bridge.hpp"

#include <oneapi/mkl/lapack.hpp>

#include <cstdlib>
#include <strings.h>

namespace lapack = oneapi::mkl::lapack;

enum Routine : int64_t { GETRF, GETRS, POTRF, GEQRF, ORGQR, ORMQR, SYEVD, GESVD, SYTRF, HETRF };

struct Array {
    void *at;
    int64_t ld;
};

struct Primitive {
    Elem elem;
    Routine routine;
    // LAPACK's letters. syevd's job is `left`, and is N, S or A as gesvd's are.
    char side, uplo, trans, left, right;
    // getrs has `k` right-hand sides.
    int64_t m, n, k;
    // `vector` holds pivots, tau or values, and `c` is also B and U.
    Array a, vector, c, vt;
};

// A queue in the context of an open device. Its errors stay apart from those of BLAS, each of which
// loses the device. It is never destroyed.
struct Solver {
    AsynchronousErrors errors;
    sycl::queue queue;

    explicit Solver(const sycl::queue &other) : queue(other.get_context(), other.get_device(), errors.handler(), sycl::property::queue::in_order()) {}
};

namespace {

template <class T> constexpr bool is_real = std::is_arithmetic_v<T>;

mkl::job eigen_job(char letter) { return letter == 'N' ? mkl::job::novec : mkl::job::vec; }

mkl::jobsvd svd_job(char letter) { return letter == 'N' ? mkl::jobsvd::novec : letter == 'S' ? mkl::jobsvd::somevec : mkl::jobsvd::vectors; }

// LAPACK's inner products take their mode from this variable, and no argument overrules it. It cannot lower real doubles.
template <class T> void require_full_precision() {
    const char *mode = std::getenv("MKL_BLAS_COMPUTE_MODE");
    if (!std::is_same_v<T, double> && mode && *mode && strcasecmp(mode, "STANDARD") != 0) {
        throw mkl::unimplemented("lapack", "this type", "MKL_BLAS_COMPUTE_MODE would lower its precision");
    }
}

// In elements.
template <class T> int64_t scratchpad_size(sycl::queue &queue, const Primitive &x) {
    require_full_precision<T>();
    const int64_t m = x.m, n = x.n, k = x.k, lda = x.a.ld, ldc = x.c.ld;
    switch (x.routine) {
    case GETRF: return lapack::getrf_scratchpad_size<T>(queue, m, n, lda);
    case GETRS: return lapack::getrs_scratchpad_size<T>(queue, transpose(x.trans), n, k, lda, ldc);
    case POTRF: return lapack::potrf_scratchpad_size<T>(queue, uplo(x.uplo), n, lda);
    case GEQRF: return lapack::geqrf_scratchpad_size<T>(queue, m, n, lda);
    case ORGQR:
        if constexpr (is_real<T>) return lapack::orgqr_scratchpad_size<T>(queue, m, n, k, lda);
        else return lapack::ungqr_scratchpad_size<T>(queue, m, n, k, lda);
    case ORMQR:
        if constexpr (is_real<T>) return lapack::ormqr_scratchpad_size<T>(queue, side(x.side), transpose(x.trans), m, n, k, lda, ldc);
        else return lapack::unmqr_scratchpad_size<T>(queue, side(x.side), transpose(x.trans), m, n, k, lda, ldc);
    case SYEVD:
        if constexpr (is_real<T>) return lapack::syevd_scratchpad_size<T>(queue, eigen_job(x.left), uplo(x.uplo), n, lda);
        else return lapack::heevd_scratchpad_size<T>(queue, eigen_job(x.left), uplo(x.uplo), n, lda);
    case GESVD: return lapack::gesvd_scratchpad_size<T>(queue, svd_job(x.left), svd_job(x.right), m, n, lda, ldc, x.vt.ld);
    // oneMKL has these two only for the CPU.
    case SYTRF:
        if (queue.get_device().is_cpu()) return lapack::sytrf_scratchpad_size<T>(queue, uplo(x.uplo), n, lda);
        break;
    case HETRF:
        if constexpr (!is_real<T>) {
            if (queue.get_device().is_cpu()) return lapack::hetrf_scratchpad_size<T>(queue, uplo(x.uplo), n, lda);
        }
        break;
    }
    throw mkl::unimplemented("lapack", "this routine");
}

template <class T> size_t workspace_bytes(sycl::queue &queue, const Primitive &x) { return scratchpad_size<T>(queue, x) * sizeof(T); }

template <class T> sycl::event launch(sycl::queue &queue, const Primitive &x, void *workspace) {
    const int64_t m = x.m, n = x.n, k = x.k, lda = x.a.ld, ldc = x.c.ld, size = scratchpad_size<T>(queue, x);
    auto *a = static_cast<T *>(x.a.at), *c = static_cast<T *>(x.c.at), *tau = static_cast<T *>(x.vector.at), *work = static_cast<T *>(workspace);
    auto *pivots = static_cast<int64_t *>(x.vector.at);
    auto *values = static_cast<decltype(std::abs(T())) *>(x.vector.at);
    switch (x.routine) {
    case GETRF: return lapack::getrf(queue, m, n, a, lda, pivots, work, size);
    case GETRS: return lapack::getrs(queue, transpose(x.trans), n, k, a, lda, pivots, c, ldc, work, size);
    case POTRF: return lapack::potrf(queue, uplo(x.uplo), n, a, lda, work, size);
    case GEQRF: return lapack::geqrf(queue, m, n, a, lda, tau, work, size);
    case ORGQR:
        if constexpr (is_real<T>) return lapack::orgqr(queue, m, n, k, a, lda, tau, work, size);
        else return lapack::ungqr(queue, m, n, k, a, lda, tau, work, size);
    case ORMQR:
        if constexpr (is_real<T>) return lapack::ormqr(queue, side(x.side), transpose(x.trans), m, n, k, a, lda, tau, c, ldc, work, size);
        else return lapack::unmqr(queue, side(x.side), transpose(x.trans), m, n, k, a, lda, tau, c, ldc, work, size);
    case SYEVD:
        if constexpr (is_real<T>) return lapack::syevd(queue, eigen_job(x.left), uplo(x.uplo), n, a, lda, values, work, size);
        else return lapack::heevd(queue, eigen_job(x.left), uplo(x.uplo), n, a, lda, values, work, size);
    case GESVD:
        return lapack::gesvd(queue, svd_job(x.left), svd_job(x.right), m, n, a, lda, values, c, ldc, static_cast<T *>(x.vt.at), x.vt.ld, work, size);
    case SYTRF: return lapack::sytrf(queue, uplo(x.uplo), n, a, lda, pivots, work, size);
    case HETRF:
        if constexpr (!is_real<T>) return lapack::hetrf(queue, uplo(x.uplo), n, a, lda, pivots, work, size);
        break;
    }
    throw mkl::unimplemented("lapack", "this routine");
}

// There is no info: a routine that rejects its matrix throws, from the call or from queued work.
template <class Work> bool is_accepted(Work work) {
    try {
        work();
        return true;
    } catch (const lapack::exception &) {
        return false;
    } catch (const mkl::computation_error &) {
        return false;
    }
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char *offblas_lapack_error() noexcept { return last_error; }

int offblas_lapack_open(const sycl::queue *other, Solver **solver) noexcept {
    return guarded([&] { *solver = new Solver(*other); });
}

int offblas_lapack_workspace(Solver *solver, const Primitive *primitive, size_t *bytes) noexcept {
    // In the order of Elem.
    static constexpr decltype(&workspace_bytes<float>) queries[] = {
        workspace_bytes<float>, workspace_bytes<double>, workspace_bytes<std::complex<float>>, workspace_bytes<std::complex<double>>};
    const Status status = guarded([&] { *bytes = queries[primitive->elem](solver->queue, *primitive); });
    return status == LOST ? UNSUPPORTED : status;
}

int offblas_lapack_run(Solver *solver, const Primitive *primitive, void *workspace, bool *solved) noexcept {
    static constexpr decltype(&launch<float>) launchers[] = {launch<float>, launch<double>, launch<std::complex<float>>, launch<std::complex<double>>};
    bool launched = false, completed = false;
    const Status launching = guarded([&] {
        launched = is_accepted([&] {
            auto event = launchers[primitive->elem](solver->queue, *primitive, workspace);
            finish(event);
        });
    });
    // Even a routine that has thrown may have queued work on the caller's buffers.
    const Status waiting = guarded([&] {
        solver->queue.wait_and_throw();
        completed = is_accepted([&] { solver->errors.rethrow(); });
    });
    *solved = launched && completed;
    return waiting != OK ? waiting : launching;
}
}
#pragma GCC visibility pop
