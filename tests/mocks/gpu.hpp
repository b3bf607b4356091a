// A strict stand-in for a GPU, behind the CUDA and HIP mocks.
//
// Its memory cannot be touched from the host and starts as NaN. Queued work runs only when
// somebody waits, and the streams take turns at random. Whatever the vendors document as an
// error or as undefined aborts the process with a message.
//
// MOCK_DEVICES, MOCK_NAME, MOCK_MEMORY, MOCK_LARGEST_BUFFER   what it is
// MOCK_INTEGRATED=1, MOCK_ARCHITECTURE=gfx1103                     and what it says of itself
// MOCK_OCCUPIED=N       another program holds N bytes of its memory
// MOCK_EVENT_THREAD=1   the CUDA driver starts a thread, as the real one does
// MOCK_FAULT_RATE=N     one step in N runs out of memory, after MOCK_HONEST_KERNELS good kernels
// MOCK_CORRUPT=d        kernels of that type give a wrong element, after MOCK_HONEST_KERNELS good ones
// MOCK_LACKS=dz         kernels of those types are refused
// MOCK_LACKS_ONE_COLUMN=1   and so are those for one column, as by cuBLAS 13.5.1
// MOCK_OVER_READS=1     a batch reads 1 MiB from the start of an input that its members share
// MOCK_SLOW_KERNEL=N    kernel N takes two seconds
// MOCK_REGISTERS=N      the program's memory may be registered, up to N bytes at a time
// MOCK_LARGEST_PINNING=N   no more than N bytes are pinned at once
// MOCK_SKEWED=1         copies from registered memory leave out their last column
// MOCK_EXCLUSIVE=1      it admits only one process
// MOCK_WATCHDOG=1       it drives a display
// MOCK_CAPABILITY=N     its major compute capability, in place of 9
// MOCK_CUBLAS_MINOR=N   its cuBLAS is release 13.N, in place of 13.1
// MOCK_FIXED_BITS=N     emulation takes N bits, whatever it is set to
// MOCK_DROPS_SPECIALS=1   and takes Inf and NaN for 0
// MOCK_LOG=FILE         see control.h
#pragma once

#include "control.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

// What the program's cudaDeviceReset does to us.
extern "C" void mock_reset();

namespace gpu {

struct Stream;
struct Event;
struct Handle;

// A kernel, in BLAS's terms. `type` is s, d, c, z, b (bf16) or i (int8); `kind` is g, m or s.
struct Kernel {
    char type, kind, side, uplo, transa, transb, diag;
    int m, n, k;
    const void *alpha, *a;
    int lda;
    const void *b;
    int ldb;
    const void *beta;
    void *c;
    int ldc;
    // trsm multiplies by the inverses of diagonal blocks of this order; with 0 it substitutes.
    int inverted_order = 0;
    // A gemm's members, and the elements between their matrices.
    struct {
        long count, a, b, c;
    } batch = {1, 0, 0, 0};
};

// Bytes on the device. There may be none.
struct Span {
    const void *address;
    size_t bytes;
};

// What a handle of rocBLAS has besides, which rocSOLVER reads too.
struct Rocblas {
    bool has_atomics = true, is_querying = false;
    size_t queried_bytes = 0;
    Span workspace = {};
};

// What a handle of cuBLAS or cuSOLVER is set to emulate, with NVIDIA's defaults.
struct Emulation {
    bool is_on = false, is_eager = false, keeps_specials = true, is_dynamic = true;
    int most_bits = 79, bit_offset = 0;
    // cuBLAS's alone.
    Span workspace = {};
};

void require(bool condition, const char *rule);
long setting(const char *name, long otherwise);
const char *name();
void init();
int devices();
void select(int device);

size_t free_bytes();
Fault allocate(void **buffer, size_t bytes, bool pinned);
void release(void *buffer, bool pinned);
// 0 if this is no buffer.
uint64_t buffer_id(const void *buffer);

// Within a device process these are of staging, and elsewhere of the program's matrices.
Fault register_pages(void *start, size_t bytes, bool read_only);
void unregister_pages(void *start);

Stream *create_stream();
Event *create_event();
Handle *create_handle();
// Requires that it is of the current device, and from after any reset.
void check(Handle *handle);
Rocblas &rocblas(Handle *handle);
Emulation &emulation(Handle *handle);
void set_stream(Handle *handle, Stream *stream);
// Whether sgemm rounds its inputs to TF32.
void set_tf32(Handle *handle, bool tf32);
void set_pedantic(Handle *handle, bool pedantic);

// Runs a kernel at once, on host memory.
void compute(const Kernel &kernel, bool tf32 = false);
// The same for a dgemm or zgemm by fixed_point.hpp, unless it is left to native doubles.
bool emulate(const Kernel &kernel, Emulation settings);

Fault copy(Stream *stream, void *to, const void *from, size_t bytes, bool upload);
// Between registered memory and the device.
Fault copy_columns(Stream *stream, void *host, size_t host_pitch, void *device, size_t device_pitch, size_t width, size_t height, bool upload);
Fault launch(Handle *handle, const Kernel &kernel);
// Queues a solver's routine on arrays that must not overlap. `run` gets their contents, and the call's number among that routine's.
Fault solve(Handle *handle, const char *routine, char type, const std::vector<Span> &arrays, std::function<void(char *const *, long)> run);
Fault record(Event *event, Stream *stream);
Fault order(Stream *stream, Event *event);
// Lets a little queued work run, and says whether the event has been reached.
bool query(Event *event);
Fault wait(Event *event);
Fault wait(Stream *stream);

} // namespace gpu
