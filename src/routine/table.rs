//! The table of routines. The exported names and their stubs, decoding, validation, thresholds, the
//! report's names, the drop-in's list and `selftest` all follow from it.
//!
//! It is a macro and nothing else, since symbols must be spelt out at compile time, and since our
//! `libblas.so.3` is a crate of its own.

/// Hands the table to another macro. A row has:
///
/// - its variant, its name in both cases, and its types;
/// - for level 3, its family, and its real flops for each m n k;
/// - its gate: bounds on the rows, the columns and the inner dimension of its largest product;
/// - its Fortran arguments, in the words of `routine::argument`.
macro_rules! routines {
    ($reader:ident) => {
        $reader! {
            blas {
                Gemm "gemm" "GEMM" [S D C Z] General 2 gate(M, N, K) [
                    TransA, TransB, M, N, K, Alpha, a(In, op_a(M, K)), Lda, b(In, op_b(K, N)), Ldb, Beta, c(InOut, full(M, N)), Ldc
                ]
                Symm "symm" "SYMM" [S D C Z] Symmetric 2 gate(M, N, M + N) [
                    Side, Uplo, M, N, Alpha, a(In, symmetric(K)), Lda, b(In, full(M, N)), Ldb, Beta, c(InOut, full(M, N)), Ldc
                ]
                Hemm "hemm" "HEMM" [C Z] Symmetric 2 gate(M, N, M + N) [
                    Side, Uplo, M, N, Alpha, a(In, hermitian(K)), Lda, b(In, full(M, N)), Ldb, Beta, c(InOut, full(M, N)), Ldc
                ]
                Syrk "syrk" "SYRK" [S D C Z] RankK 1 gate(N, N, K) [
                    Uplo, TransA, N, K, Alpha, a(In, op_a(N, K)), Lda, Beta, c(InOut, triangle(N)), Ldc
                ]
                Herk "herk" "HERK" [C Z] RankK 1 gate(N, N, K) [
                    Uplo, TransA, N, K, RealAlpha, a(In, op_a(N, K)), Lda, RealBeta, c(InOut, hermitian_triangle(N)), Ldc
                ]
                Syr2k "syr2k" "SYR2K" [S D C Z] RankK 2 gate(N, N, K) [
                    Uplo, TransA, N, K, Alpha, a(In, op_a(N, K)), Lda, b(In, op_a(N, K)), Ldb, Beta, c(InOut, triangle(N)), Ldc
                ]
                Her2k "her2k" "HER2K" [C Z] RankK 2 gate(N, N, K) [
                    Uplo, TransA, N, K, Alpha, a(In, op_a(N, K)), Lda, b(In, op_a(N, K)), Ldb, RealBeta,
                    c(InOut, hermitian_triangle(N)), Ldc
                ]
                Trmm "trmm" "TRMM" [S D C Z] Triangular 1 gate(M, N, M + N) [
                    Side, Uplo, TransA, Diag, M, N, Alpha, a(In, triangle_by_diag(K)), Lda, c(InOut, full(M, N)), Ldc
                ]
                Trsm "trsm" "TRSM" [S D C Z] Triangular 1 gate(M, N, M + N) [
                    Side, Uplo, TransA, Diag, M, N, Alpha, a(In, triangle_by_diag(K)), Lda, c(InOut, full(M, N)), Ldc
                ]
            }
            // K counts the right-hand sides.
            lapack {
                Getrf "getrf" "GETRF" [S D C Z] gate(M, N, N) [
                    M, N, a(InOut, full(M, N)), Lda, Pivots(Out), Info
                ]
                Getrs "getrs" "GETRS" [S D C Z] gate(N, K, N) [
                    TransA, N, K, a(In, full(N, N)), Lda, Pivots(In), b(InOut, full(N, K)), Ldb, Info
                ]
                Gesv "gesv" "GESV" [S D C Z] gate(N + K, N, N) [
                    N, K, a(InOut, full(N, N)), Lda, Pivots(Out), b(InOut, full(N, K)), Ldb, Info
                ]
                Potrf "potrf" "POTRF" [S D C Z] gate(N, N, N) [
                    Uplo, N, a(InOut, triangle(N)), Lda, Info
                ]
                Potrs "potrs" "POTRS" [S D C Z] gate(N, K, N) [
                    Uplo, N, K, a(In, triangle(N)), Lda, b(InOut, full(N, K)), Ldb, Info
                ]
                Posv "posv" "POSV" [S D C Z] gate(N + K, N, N) [
                    Uplo, N, K, a(InOut, triangle(N)), Lda, b(InOut, full(N, K)), Ldb, Info
                ]
            }
        }
    };
}
pub(crate) use routines;

/// The letter that names of a type begin with.
macro_rules! type_letter {
    (S) => {
        "s"
    };
    (D) => {
        "d"
    };
    (C) => {
        "c"
    };
    (Z) => {
        "z"
    };
}
pub(crate) use type_letter;
