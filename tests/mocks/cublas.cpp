// libcublas.so. As before release 13, ztrmm is wrong for one row with the triangle on its right.
// With -DTOO_NEW it has no kernels for the card.
#include "cuda_flags.hpp"
#include "gpu.hpp"

#include <cublasXt.h>
#include <cublas_v2.h>

namespace {

gpu::Handle *own(cublasHandle_t handle) { return reinterpret_cast<gpu::Handle *>(handle); }

cublasStatus_t launch([[maybe_unused]] cublasHandle_t handle, [[maybe_unused]] gpu::Kernel kernel) {
#ifdef TOO_NEW
    return CUBLAS_STATUS_ARCH_MISMATCH;
#else
    if (kernel.type == 'z' && kernel.kind == 'm' && kernel.side == 'R' && kernel.m == 1) {
        kernel.diag = kernel.diag == 'U' ? 'N' : 'U';
    }
    switch (gpu::launch(own(handle), kernel)) {
    case NONE: return CUBLAS_STATUS_SUCCESS;
    case OUT_OF_MEMORY: return CUBLAS_STATUS_ALLOC_FAILED;
    case REFUSED: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
    }
#endif
}

} // namespace

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    *handle = reinterpret_cast<cublasHandle_t>(gpu::create_handle());
    return cublasSetMathMode(*handle, CUBLAS_DEFAULT_MATH);
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    gpu::set_stream(own(handle), reinterpret_cast<gpu::Stream *>(stream));
    gpu::emulation(own(handle)).workspace = {};
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    const bool overridden = gpu::setting("NVIDIA_TF32_OVERRIDE", 0) && (mode != CUBLAS_PEDANTIC_MATH || gpu::setting("MOCK_IGNORES_PEDANTIC", 0));
    gpu::set_pedantic(own(handle), mode == CUBLAS_PEDANTIC_MATH);
    gpu::set_tf32(own(handle), mode == CUBLAS_TF32_TENSOR_OP_MATH || overridden);
    gpu::emulation(own(handle)).is_on =
        mode == CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH || (mode != CUBLAS_PEDANTIC_MATH && gpu::setting("CUBLAS_EMULATE_DOUBLE_PRECISION", 0));
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    *value = type == MAJOR_VERSION ? 13 : type == MINOR_VERSION ? gpu::setting("MOCK_CUBLAS_MINOR", 1) : 0;
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    gpu::require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "a misaligned workspace");
    gpu::emulation(own(handle)).workspace = {workspace, bytes};
    return CUBLAS_STATUS_SUCCESS;
}

#define SETTER(name, Value, field, setting) \
    cublasStatus_t cublasSet##name(cublasHandle_t handle, Value value) { return gpu::emulation(own(handle)).field = setting, CUBLAS_STATUS_SUCCESS; }
SETTER(EmulationStrategy, cublasEmulationStrategy_t, is_eager, value == CUBLAS_EMULATION_STRATEGY_EAGER)
EMULATION_CONTROLS(SETTER)

#define TRIANGLE cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans, cublasDiagType_t diag, int m, int n
#define TRIANGLE_KERNEL(type, kind) \
    {type, kind, letter(side), letter(uplo), letter(trans), 'N', letter(diag), m, n, letter(side) == 'L' ? m : n, alpha, a, lda, nullptr, 0, nullptr, b, ldb}
#define ROUTINES(X, type, T) \
    cublasStatus_t cublas##X##gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k, const T *alpha, \
                                   const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) { \
        return launch(handle, {type, 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, c, ldc}); \
    } \
    cublasStatus_t cublas##X##gemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k, \
                                                 const T *alpha, const T *a, int lda, long long sa, const T *b, int ldb, long long sb, const T *beta, \
                                                 T *c, int ldc, long long sc, int count) { \
        return launch(handle, {type, 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 0, {count, sa, sb, sc}}); \
    } \
    cublasStatus_t cublas##X##trsm(TRIANGLE, const T *alpha, const T *a, int lda, T *b, int ldb) { return launch(handle, TRIANGLE_KERNEL(type, 's')); } \
    cublasStatus_t cublas##X##trmm(TRIANGLE, const T *alpha, const T *a, int lda, const T *input, int input_ld, T *b, int ldb) { \
        gpu::require(input == b && input_ld == ldb, "the mock has trmm only in place"); \
        return launch(handle, TRIANGLE_KERNEL(type, 'm')); \
    }

ROUTINES(S, 's', float)
ROUTINES(D, 'd', double)
ROUTINES(C, 'c', cuComplex)
ROUTINES(Z, 'z', cuDoubleComplex)

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType a_type, int lda, const void *b, cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type,
                            int ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    const bool integers = a_type == CUDA_R_8I && c_type == CUDA_R_32I && compute == CUBLAS_COMPUTE_32I;
    const bool halves = a_type == CUDA_R_16BF && c_type == CUDA_R_32F && compute == CUBLAS_COMPUTE_32F;
    gpu::require(a_type == b_type && (integers || halves) && algorithm == CUBLAS_GEMM_DEFAULT, "a combination of types that cuBLAS lacks");
    return launch(handle, {integers ? 'i' : 'b', 'g', 'L', 'L', letter(transa), letter(transb), 'N', m, n, k, alpha, a, lda, b, ldb, beta, c, ldc});
}

// cuBLASXt takes host matrices.
cublasStatus_t cublasXtCreate(cublasXtHandle_t *) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasXtDestroy(cublasXtHandle_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasXtDeviceSelect(cublasXtHandle_t, int count, int devices[]) {
    return count == 1 && devices[0] == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasXtSetBlockDim(cublasXtHandle_t, int) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasXtSetPinningMemMode(cublasXtHandle_t, cublasXtPinnedMemMode_t mode) {
    return mode == CUBLASXT_PINNING_ENABLED ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasXtDgemm(cublasXtHandle_t, cublasOperation_t transa, cublasOperation_t transb, size_t m, size_t n, size_t k,
                             const double *alpha, const double *a, size_t lda, const double *b, size_t ldb, const double *beta, double *c,
                             size_t ldc) {
    gpu::compute({'d', 'g', 'L', 'L', letter(transa), letter(transb), 'N', int(m), int(n), int(k), alpha, a, int(lda), b, int(ldb), beta, c, int(ldc)});
    return CUBLAS_STATUS_SUCCESS;
}
