// BLAS's letter for each of rocBLAS's flags, or 0 for a number that is none.
#pragma once

#include <rocblas/rocblas.h>

inline char letter(rocblas_operation op) {
    return op == rocblas_operation_none ? 'N' : op == rocblas_operation_transpose ? 'T' : op == rocblas_operation_conjugate_transpose ? 'C' : 0;
}
inline char letter(rocblas_side side) { return side == rocblas_side_left ? 'L' : side == rocblas_side_right ? 'R' : 0; }
inline char letter(rocblas_fill fill) { return fill == rocblas_fill_upper ? 'U' : fill == rocblas_fill_lower ? 'L' : 0; }
inline char letter(rocblas_diagonal diag) { return diag == rocblas_diagonal_unit ? 'U' : diag == rocblas_diagonal_non_unit ? 'N' : 0; }
