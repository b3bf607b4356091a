// Linked into a copy of the real bridge, over the real oneMKL, to make them throw. THROW_AT says
// where (submit, wait or async), and the exception comes once THROW_AFTER kernels have been submitted.
#include <oneapi/mkl/exceptions.hpp>
#include <sycl/sycl.hpp>

#include <complex>
#include <cstdlib>
#include <cstring>

#include <oneapi/mkl/blas.hpp>

namespace {

int kernels;

bool due(const char *where) { return !strcmp(getenv("THROW_AT"), where) && kernels >= atoi(getenv("THROW_AFTER")); }

} // namespace

void sycl::event::wait_and_throw() {
    wait();
    if (due("wait")) {
        throw sycl::exception(sycl::errc::runtime, "thrown at a wait");
    }
}

sycl::event oneapi::mkl::blas::column_major::gemm(sycl::queue &queue, transpose transa, transpose transb, int64_t m, int64_t n, int64_t k,
                                                  value_or_pointer<double> alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                                  value_or_pointer<double> beta, double *c, int64_t ldc, compute_mode mode,
                                                  const std::vector<sycl::event> &after) {
    if (due("submit")) {
        throw oneapi::mkl::exception("blas", "gemm", "thrown at a submit");
    }
    if (due("async")) {
        return queue.submit([](sycl::handler &handler) { handler.host_task([] { throw std::runtime_error("thrown in queued work"); }); });
    }
    ++kernels;
    // This definition hides oneMKL's, so the product goes to its row-major twin.
    return row_major::gemm(queue, transb, transa, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc, mode, after);
}
