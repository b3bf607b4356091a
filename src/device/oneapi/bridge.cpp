// oneMKL's device interface is C++ and reports errors by throwing, so offblas reaches it through
// this bridge. `offblas setup oneapi` compiles it. No exception leaves it.
//
// The structures and functions here are declared again in api.rs. The bridge's file name carries
// a version, which must change whenever they do. A bridge that lacks a new function is refused by that.

#include "bridge.hpp"

#include <oneapi/mkl/blas.hpp>

namespace blas = oneapi::mkl::blas::column_major;

struct Description {
    char name[256];
    uint64_t vendor_id, is_cpu, shares_memory, reads_in_place, has_fp64;
    uint64_t memory_bytes, largest_buffer_bytes, compute_units, clock_mhz;
};

struct Kernel {
    Elem elem;
    // The letters of BLAS's flags; `kind` is g for gemm, m for trmm and s for trsm.
    char kind, side, uplo, transa, transb, diag;
    int64_t m, n, k, lda, ldb, ldc;
    double alpha[2], beta[2];
    void *a, *b, *c;
};

struct BatchedGemm {
    Kernel first;
    int64_t count, stride_a, stride_b, stride_c;
};

namespace {

// Intel's GPUs, once each: Level Zero and OpenCL both list them. Without any, the CPU device.
std::vector<sycl::device> usable_devices() {
    std::vector<sycl::device> ranked[3];
    for (const auto &device : sycl::device::get_devices()) {
        const bool intel = device.get_info<sycl::info::device::vendor_id>() == 0x8086;
        const bool usm = device.has(sycl::aspect::usm_device_allocations) && device.has(sycl::aspect::usm_host_allocations);
        if (usm && device.is_gpu() && intel) {
            ranked[device.get_backend() == sycl::backend::ext_oneapi_level_zero ? 0 : 1].push_back(device);
        } else if (usm && device.is_cpu()) {
            ranked[2].push_back(device);
        }
    }
    return !ranked[0].empty() ? ranked[0] : !ranked[1].empty() ? ranked[1] : ranked[2];
}

template <class T> T scalar(const double (&value)[2]) {
    if constexpr (std::is_arithmetic_v<T>) {
        return static_cast<T>(value[0]);
    } else {
        return T(value[0], value[1]);
    }
}

// Left unset, the mode would come from MKL_BLAS_COMPUTE_MODE, which can ask for bf16 or TF32.
constexpr auto FULL_PRECISION = mkl::blas::compute_mode::standard;

template <class In, class Out = In, class Scalar = Out>
sycl::event launch(sycl::queue &queue, const Kernel &x, const std::vector<sycl::event> &after) {
    const auto *a = static_cast<const In *>(x.a), *b = static_cast<const In *>(x.b);
    auto *c = static_cast<Out *>(x.c);
    const auto alpha = scalar<Scalar>(x.alpha), beta = scalar<Scalar>(x.beta);
    if constexpr (std::is_same_v<In, Out>) {
        const auto diag = x.diag == 'U' ? mkl::diag::unit : mkl::diag::nonunit;
        if (x.kind == 's') {
            return blas::trsm(queue, side(x.side), uplo(x.uplo), transpose(x.transa), diag, x.m, x.n, alpha, a, x.lda, c, x.ldc, FULL_PRECISION, after);
        }
        if (x.kind == 'm') {
            return blas::trmm(queue, side(x.side), uplo(x.uplo), transpose(x.transa), diag, x.m, x.n, alpha, a, x.lda, c, x.ldc, FULL_PRECISION, after);
        }
    }
    return blas::gemm(queue, transpose(x.transa), transpose(x.transb), x.m, x.n, x.k, alpha, a, x.lda, b, x.ldb, beta, c, x.ldc,
                      FULL_PRECISION, after);
}

template <class T> sycl::event launch_batch(sycl::queue &queue, const BatchedGemm &batch, const std::vector<sycl::event> &after) {
    const Kernel &x = batch.first;
    return blas::gemm_batch(queue, transpose(x.transa), transpose(x.transb), x.m, x.n, x.k, scalar<T>(x.alpha), static_cast<const T *>(x.a), x.lda,
                            batch.stride_a, static_cast<const T *>(x.b), x.ldb, batch.stride_b, scalar<T>(x.beta), static_cast<T *>(x.c), x.ldc,
                            batch.stride_c, batch.count, FULL_PRECISION, after);
}

} // namespace

// One open device. It is never destroyed.
struct Session {
    std::vector<sycl::queue> queues;
    std::vector<sycl::event> events;
    AsynchronousErrors errors;

    explicit Session(const sycl::device &device) {
        const auto handler = errors.handler();
        const sycl::context context(device, handler);
        for (int queue = 0; queue < 3; ++queue) {
            queues.emplace_back(context, device, handler, sycl::property::queue::in_order());
        }
    }

    std::vector<sycl::event> chosen(const size_t *indices, size_t count) const {
        std::vector<sycl::event> chosen;
        for (size_t i = 0; i < count; ++i) {
            chosen.push_back(events.at(indices[i]));
        }
        return chosen;
    }

    size_t add(sycl::event event) {
        events.push_back(std::move(event));
        return events.size() - 1;
    }

    // A kernel's failure is told only to the handler of its own queue.
    void rethrow() {
        for (auto &queue : queues) {
            queue.throw_asynchronous();
        }
        errors.rethrow();
    }
};

#pragma GCC visibility push(default)
extern "C" {

const char *offblas_bridge_error() noexcept { return last_error; }

int offblas_bridge_list(Description *descriptions, size_t room, size_t *count) noexcept {
    return guarded([&] {
        namespace info = sycl::info::device;
        const auto devices = usable_devices();
        for (*count = 0; *count < std::min(room, devices.size()); ++*count) {
            const auto &device = devices[*count];
            auto &out = descriptions[*count];
            out = {"",
                   device.get_info<info::vendor_id>(),
                   device.is_cpu(),
                   device.get_info<info::host_unified_memory>(),
                   device.has(sycl::aspect::usm_system_allocations),
                   device.has(sycl::aspect::fp64),
                   device.get_info<info::global_mem_size>(),
                   device.get_info<info::max_mem_alloc_size>(),
                   device.get_info<info::max_compute_units>(),
                   device.get_info<info::max_clock_frequency>()};
            std::snprintf(out.name, sizeof out.name, "%s", device.get_info<info::name>().c_str());
        }
    });
}

int offblas_bridge_open(size_t index, Session **session) noexcept {
    return guarded([&] { *session = new Session(usable_devices().at(index)); });
}

int offblas_bridge_allocate(Session *session, int staging, size_t bytes, void **buffer) noexcept {
    return guarded([&] {
        const auto &queue = session->queues[0];
        *buffer = staging ? sycl::aligned_alloc_host(4096, bytes, queue) : sycl::aligned_alloc_device(4096, bytes, queue);
        if (!*buffer) {
            throw std::bad_alloc();
        }
    });
}

int offblas_bridge_release(Session *session, void *buffer) noexcept {
    return guarded([&] { sycl::free(buffer, session->queues[0]); });
}

// Level Zero then copies from and to these pages as fast as from memory of its own. Other drivers ignore it.
int offblas_bridge_pin(Session *session, void *pages, size_t bytes) noexcept {
    return guarded([&] { sycl::ext::oneapi::experimental::prepare_for_device_copy(pages, bytes, session->queues[0]); });
}

int offblas_bridge_unpin(Session *session, void *pages) noexcept {
    return guarded([&] { sycl::ext::oneapi::experimental::release_from_device_copy(pages, session->queues[0]); });
}

int offblas_bridge_copy(Session *session, size_t queue, void *to, const void *from, size_t bytes, const size_t *after, size_t count,
                        size_t *event) noexcept {
    return guarded([&] { *event = session->add(session->queues.at(queue).memcpy(to, from, bytes, session->chosen(after, count))); });
}

int offblas_bridge_launch(Session *session, size_t queue, const Kernel *kernel, const size_t *after, size_t count, size_t *event) noexcept {
    // In the order of Elem.
    static constexpr decltype(&launch<float>) launchers[] = {
        launch<float>, launch<double>, launch<std::complex<float>>, launch<std::complex<double>>,
        launch<mkl::bfloat16, float>, launch<int8_t, int32_t, float>};
    return guarded([&] { *event = session->add(launchers[kernel->elem](session->queues.at(queue), *kernel, session->chosen(after, count))); });
}

int offblas_bridge_batch(Session *session, size_t queue, const BatchedGemm *batch, const size_t *after, size_t count, size_t *event) noexcept {
    // In the order of Elem.
    static constexpr decltype(&launch_batch<float>) launchers[] = {
        launch_batch<float>, launch_batch<double>, launch_batch<std::complex<float>>, launch_batch<std::complex<double>>};
    return guarded([&] { *event = session->add(launchers[batch->first.elem](session->queues.at(queue), *batch, session->chosen(after, count))); });
}

// For the LAPACK bridge, which takes its context and device from it.
const sycl::queue *offblas_bridge_queue(Session *session) noexcept { return &session->queues[0]; }

int offblas_bridge_wait(Session *session, size_t event) noexcept {
    return guarded([&] {
        session->events.at(event).wait_and_throw();
        finish(session->events.at(event));
        session->rethrow();
    });
}

int offblas_bridge_drain(Session *session) noexcept {
    return guarded([&] {
        // A queue's own wait can return as early as an event's.
        for (auto &event : std::exchange(session->events, {})) {
            finish(event);
        }
        for (auto &queue : session->queues) {
            queue.wait();
        }
        session->rethrow();
    });
}
}
#pragma GCC visibility pop
