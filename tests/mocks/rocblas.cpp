// librocblas.so, from ROCm 5's header. With -DROCM6, trmm has the signature that the header calls
// trmm_outofplace, as it has from ROCm 6 on. With MOCK_ABORTS=FILE the card has no kernels:
// the first gemm adds a line to that file and aborts. MOCK_ABORTS_IN=b limits that to some types.
// With MOCK_HANGS=1 the first gemm never returns.
#include "gpu.hpp"
#include "rocm_flags.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <unistd.h>

namespace {

gpu::Handle *own(rocblas_handle handle) { return reinterpret_cast<gpu::Handle *>(handle); }

rocblas_status launch(rocblas_handle handle, gpu::Kernel kernel) {
    while (gpu::setting("MOCK_HANGS", 0)) {
        pause();
    }
    // rocBLAS substitutes only in small problems.
    const bool is_small = kernel.k <= 32 || (kernel.m <= 64 && kernel.n <= 64);
    kernel.inverted_order = kernel.kind == 's' && !is_small ? 128 : 0;
    const bool has_no_kernels = getenv("MOCK_ABORTS") && (!getenv("MOCK_ABORTS_IN") || strchr(getenv("MOCK_ABORTS_IN"), kernel.type));
    if (FILE *log = has_no_kernels ? fopen(getenv("MOCK_ABORTS"), "a") : nullptr) {
        fputs("abort\n", log);
        fclose(log);
        fputs("rocBLAS error: Cannot read TensileLibrary.dat\n", stderr);
        abort();
    }
    gpu::require(!gpu::rocblas(own(handle)).has_atomics, "with atomics, results do not repeat");
    switch (gpu::launch(own(handle), kernel)) {
    // What trsm says when it is short of workspace is only a warning.
    case NONE: return kernel.kind == 's' ? rocblas_status_perf_degraded : rocblas_status_success;
    case OUT_OF_MEMORY: return rocblas_status_memory_error;
    case REFUSED: return rocblas_status_not_implemented;
    default: return rocblas_status_internal_error;
    }
}

} // namespace

rocblas_status rocblas_create_handle(rocblas_handle *handle) {
    *handle = reinterpret_cast<rocblas_handle>(gpu::create_handle());
    return rocblas_status_success;
}
rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
    gpu::set_stream(own(handle), reinterpret_cast<gpu::Stream *>(stream));
    return rocblas_status_success;
}
rocblas_status rocblas_set_atomics_mode(rocblas_handle handle, rocblas_atomics_mode mode) {
    gpu::rocblas(own(handle)).has_atomics = mode != rocblas_atomics_not_allowed;
    return rocblas_status_success;
}
rocblas_status rocblas_destroy_handle(rocblas_handle) { return rocblas_status_success; }
rocblas_status rocblas_start_device_memory_size_query(rocblas_handle handle) {
    gpu::require(!std::exchange(gpu::rocblas(own(handle)).is_querying, true), "a size query within another");
    return rocblas_status_success;
}
rocblas_status rocblas_stop_device_memory_size_query(rocblas_handle handle, size_t *bytes) {
    gpu::require(std::exchange(gpu::rocblas(own(handle)).is_querying, false), "ending a size query that has not begun");
    *bytes = std::exchange(gpu::rocblas(own(handle)).queried_bytes, 0);
    return rocblas_status_success;
}
rocblas_status rocblas_set_workspace(rocblas_handle handle, void *address, size_t bytes) {
    gpu::rocblas(own(handle)).workspace = {address, bytes};
    return rocblas_status_success;
}

#define TRIANGLE rocblas_handle handle, rocblas_side side, rocblas_fill uplo, rocblas_operation trans, rocblas_diagonal diag, int m, int n
#define TRIANGLE_KERNEL(type, kind) \
    {type, kind, letter(side), letter(uplo), letter(trans), 'N', letter(diag), m, n, letter(side) == 'L' ? m : n, alpha, a, lda, nullptr, 0, nullptr, b, ldb}
#ifdef ROCM6
#define TRMM(x, T) \
    extern "C" decltype(rocblas_##x##trmm_outofplace) x##trmm6 __asm__("rocblas_" #x "trmm"); \
    rocblas_status x##trmm6(TRIANGLE, const T *alpha, const T *a, int lda, const T *input, int input_ld, T *b, int ldb) { \
        gpu::require(input == b && input_ld == ldb, "the mock has trmm only in place"); \
        return launch(handle, TRIANGLE_KERNEL(*#x, 'm')); \
    }
#else
#define TRMM(x, T) \
    rocblas_status rocblas_##x##trmm(TRIANGLE, const T *alpha, const T *a, int lda, T *b, int ldb) { return launch(handle, TRIANGLE_KERNEL(*#x, 'm')); }
#endif
#define ROUTINES(x, T) \
    rocblas_status rocblas_##x##gemm(rocblas_handle handle, rocblas_operation transa, rocblas_operation transb, int m, int n, int k, const T *alpha, \
                                     const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) { \
        return launch(handle, {*#x, 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, c, ldc}); \
    } \
    rocblas_status rocblas_##x##gemm_strided_batched(rocblas_handle handle, rocblas_operation transa, rocblas_operation transb, int m, int n, int k, \
                                                     const T *alpha, const T *a, int lda, rocblas_stride sa, const T *b, int ldb, rocblas_stride sb, \
                                                     const T *beta, T *c, int ldc, rocblas_stride sc, int count) { \
        return launch(handle, {*#x, 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 0, {count, sa, sb, sc}}); \
    } \
    rocblas_status rocblas_##x##trsm(TRIANGLE, const T *alpha, const T *a, int lda, T *b, int ldb) { return launch(handle, TRIANGLE_KERNEL(*#x, 's')); } \
    TRMM(x, T)

ROUTINES(s, float)
ROUTINES(d, double)
ROUTINES(c, rocblas_float_complex)
ROUTINES(z, rocblas_double_complex)

#undef rocblas_gemm_ex
rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation transa, rocblas_operation transb, int m, int n, int k, const void *alpha,
                               const void *a, rocblas_datatype a_type, int lda, const void *b, rocblas_datatype b_type, int ldb, const void *beta,
                               const void *c, rocblas_datatype c_type, int ldc, void *d, rocblas_datatype d_type, int ldd, rocblas_datatype compute,
                               rocblas_gemm_algo algorithm, int32_t solution, uint32_t flags) {
    const bool integers = a_type == rocblas_datatype_i8_r && c_type == rocblas_datatype_i32_r;
    const bool halves = a_type == rocblas_datatype_bf16_r && c_type == rocblas_datatype_f32_r;
    gpu::require(a_type == b_type && c_type == d_type && c_type == compute && (integers || halves), "a combination of types that rocBLAS lacks");
    gpu::require(c == d && ldc == ldd && algorithm == rocblas_gemm_algo_standard && !solution && !flags, "the mock has gemm_ex only plain and in place");
    return launch(handle, {integers ? 'i' : 'b', 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, d, ldd});
}
