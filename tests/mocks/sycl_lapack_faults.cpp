// Preloaded over the real oneMKL, whose dpotrf it replaces with one that throws, as a GPU's may, from queued work.
// The order of the matrix says what: 1 rejects the matrix, 2 is out of memory, and any other loses the device.
#include <oneapi/mkl/lapack.hpp>

sycl::event oneapi::mkl::lapack::potrf(sycl::queue &queue, uplo, int64_t n, double *, int64_t, double *, int64_t, const std::vector<sycl::event> &) {
    return queue.submit([=](sycl::handler &handler) {
        handler.host_task([=] {
            if (n == 1) throw computation_error("potrf", "thrown in queued work", 1);
            if (n == 2) throw std::bad_alloc();
            throw std::runtime_error("thrown in queued work");
        });
    });
}
