// BLAS's letter for each of cuBLAS's flags, or 0 for a number that is none.
#pragma once

#include <cublas_v2.h>

inline char letter(cublasOperation_t op) { return op == CUBLAS_OP_N ? 'N' : op == CUBLAS_OP_T ? 'T' : op == CUBLAS_OP_C ? 'C' : 0; }
inline char letter(cublasSideMode_t side) { return side == CUBLAS_SIDE_LEFT ? 'L' : side == CUBLAS_SIDE_RIGHT ? 'R' : 0; }
inline char letter(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_UPPER ? 'U' : fill == CUBLAS_FILL_MODE_LOWER ? 'L' : 0; }
inline char letter(cublasDiagType_t diag) { return diag == CUBLAS_DIAG_UNIT ? 'U' : diag == CUBLAS_DIAG_NON_UNIT ? 'N' : 0; }

// The settings of emulation that cuBLAS and cuSOLVER share: each one's name, its type, and what it sets in gpu::Emulation.
#define EMULATION_CONTROLS(SETTER) \
    SETTER(EmulationSpecialValuesSupport, cudaEmulationSpecialValuesSupport, keeps_specials, (value & 3) == 3) \
    SETTER(FixedPointEmulationMantissaControl, cudaEmulationMantissaControl, is_dynamic, value == CUDA_EMULATION_MANTISSA_CONTROL_DYNAMIC) \
    SETTER(FixedPointEmulationMaxMantissaBitCount, int, most_bits, value) \
    SETTER(FixedPointEmulationMantissaBitOffset, int, bit_offset, value)
