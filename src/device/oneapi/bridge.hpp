// What the two bridges to oneMKL share. Each gets a copy of its own.
#pragma once

#include <oneapi/mkl/exceptions.hpp>
#include <oneapi/mkl/types.hpp>
#include <sycl/sycl.hpp>

#include <complex>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

namespace mkl = oneapi::mkl;

enum Elem : int64_t { S, D, C, Z, BF16, I8 };

// Keeps the error of queued work until somebody waits. SYCL's default handler ends the process.
class AsynchronousErrors {
    std::mutex mutex;
    std::exception_ptr last;

public:
    sycl::async_handler handler() {
        return [this](const sycl::exception_list &errors) {
            const std::lock_guard lock(mutex);
            for (const auto &error : errors) {
                last = error;
            }
        };
    }

    void rethrow() {
        const std::lock_guard lock(mutex);
        if (last) {
            std::rethrow_exception(std::exchange(last, nullptr));
        }
    }
};

namespace {

enum Status { OK, OUT_OF_MEMORY, UNSUPPORTED, LOST };

thread_local char last_error[512];

Status failed(Status status, const char *what) noexcept {
    std::snprintf(last_error, sizeof last_error, "%s", what);
    return status;
}

template <class Work> Status guarded(Work work) noexcept {
    try {
        work();
        return OK;
    } catch (const mkl::device_bad_alloc &error) {
        return failed(OUT_OF_MEMORY, error.what());
    } catch (const mkl::host_bad_alloc &error) {
        return failed(OUT_OF_MEMORY, error.what());
    } catch (const std::bad_alloc &error) {
        return failed(OUT_OF_MEMORY, error.what());
    } catch (const mkl::unsupported_device &error) {
        return failed(UNSUPPORTED, error.what());
    } catch (const mkl::unimplemented &error) {
        return failed(UNSUPPORTED, error.what());
    } catch (const sycl::exception &error) {
        return failed(error.code() == sycl::errc::memory_allocation ? OUT_OF_MEMORY : LOST, error.what());
    } catch (const std::exception &error) {
        return failed(LOST, error.what());
    } catch (...) {
        return failed(LOST, "an unknown C++ exception");
    }
}

mkl::transpose transpose(char letter) {
    return letter == 'N' ? mkl::transpose::nontrans : letter == 'T' ? mkl::transpose::trans : mkl::transpose::conjtrans;
}

mkl::side side(char letter) { return letter == 'L' ? mkl::side::left : mkl::side::right; }

mkl::uplo uplo(char letter) { return letter == 'U' ? mkl::uplo::upper : mkl::uplo::lower; }

// One wait can return before a copy that depends on a host task has finished (intel/llvm#14623),
// and on the CPU device oneMKL runs as host tasks. The event's status is the truth.
void finish(sycl::event &event) {
    while (event.get_info<sycl::info::event::command_execution_status>() != sycl::info::event_command_status::complete) {
        event.wait();
    }
}

} // namespace
