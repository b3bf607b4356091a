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
                Gemmtr "gemmtr" "GEMMTR" [S D C Z] RankK 1 gate(N, N, K) [
                    Uplo, TransA, TransB, N, K, Alpha, a(In, op_a(N, K)), Lda, b(In, op_b(K, N)), Ldb, Beta,
                    c(InOut, triangle(N)), Ldc
                ]
            }
            // K counts the right-hand sides, or the reflectors. Vectors are B on the left and C on the right.
            lapack {
                Getrf "getrf" "GETRF" [S D C Z] gate(M, N, N) [
                    M, N, a(InOut, full(M, N)), Lda, List(Pivots, Out), Info
                ]
                Getrs "getrs" "GETRS" [S D C Z] gate(N, K, N) [
                    TransA, N, K, a(In, full(N, N)), Lda, List(Pivots, In), b(InOut, full(N, K)), Ldb, Info
                ]
                Gesv "gesv" "GESV" [S D C Z] gate(N + K, N, N) [
                    N, K, a(InOut, full(N, N)), Lda, List(Pivots, Out), b(InOut, full(N, K)), Ldb, Info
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
                Sytrf "sytrf" "SYTRF" [S D C Z] gate(N, N, N) [
                    Uplo, N, a(InOut, triangle(N)), Lda, List(Pivots, Out), WORK, LWORK, Info
                ]
                Hetrf "hetrf" "HETRF" [C Z] gate(N, N, N) [
                    Uplo, N, a(InOut, hermitian_triangle(N)), Lda, List(Pivots, Out), WORK, LWORK, Info
                ]
                Sysv "sysv" "SYSV" [S D C Z] gate(N + K, N, N) [
                    Uplo, N, K, a(InOut, triangle(N)), Lda, List(Pivots, Out), b(InOut, full(N, K)), Ldb, WORK, LWORK, Info
                ]
                Hesv "hesv" "HESV" [C Z] gate(N + K, N, N) [
                    Uplo, N, K, a(InOut, hermitian_triangle(N)), Lda, List(Pivots, Out), b(InOut, full(N, K)), Ldb,
                    WORK, LWORK, Info
                ]
                Getri "getri" "GETRI" [S D C Z] gate(N, N, N) [
                    N, a(InOut, full(N, N)), Lda, List(Pivots, In), WORK, LWORK, Info
                ]
                Potri "potri" "POTRI" [S D C Z] gate(N, N, N) [
                    Uplo, N, a(InOut, triangle(N)), Lda, Info
                ]
                Trtrs "trtrs" "TRTRS" [S D C Z] gate(N, K, N) [
                    Uplo, TransA, Diag, N, K, a(In, triangle_by_diag(N)), Lda, b(InOut, full(N, K)), Ldb, Info
                ]
                Trtri "trtri" "TRTRI" [S D C Z] gate(N, N, N) [
                    Uplo, Diag, N, a(InOut, triangle_by_diag(N)), Lda, Info
                ]
                Geqrf "geqrf" "GEQRF" [S D C Z] gate(M, N, N) [
                    M, N, a(InOut, full(M, N)), Lda, List(Tau, Out), WORK, LWORK, Info
                ]
                Orgqr "orgqr" "ORGQR" [S D] gate(M, N, N) [
                    M, N, K, a(InOut, full(M, N)), Lda, List(Tau, In), WORK, LWORK, Info
                ]
                Ungqr "ungqr" "UNGQR" [C Z] gate(M, N, N) [
                    M, N, K, a(InOut, full(M, N)), Lda, List(Tau, In), WORK, LWORK, Info
                ]
                Ormqr "ormqr" "ORMQR" [S D] gate(M, N, K) [
                    Side, TransOrAdjoint, M, N, K, a(In, reflectors(K)), Lda, List(Tau, In),
                    c(InOut, full(M, N)), Ldc, WORK, LWORK, Info
                ]
                Unmqr "unmqr" "UNMQR" [C Z] gate(M, N, K) [
                    Side, TransOrAdjoint, M, N, K, a(In, reflectors(K)), Lda, List(Tau, In),
                    c(InOut, full(M, N)), Ldc, WORK, LWORK, Info
                ]
                Gels "gels" "GELS" [S D C Z] gate(M, N, N + K) [
                    TransOrAdjoint, M, N, K, a(InOut, full(M, N)), Lda, b(InOut, right_hand_sides(K)), Ldb,
                    WORK, LWORK, Info
                ]
                Gelsd "gelsd" "GELSD" [S D C Z] gate(M, N, N + K) [
                    M, N, K, a(InOut, full(M, N)), Lda, b(InOut, right_hand_sides(K)), Ldb,
                    List(Values, Out), Rcond, List(Count, Out), WORK, LWORK, RWORK, IWORK, Info
                ]
                Syev "syev" "SYEV" [S D] gate(N, N, N) [
                    Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, List(Values, Out), WORK, LWORK, RWORK, Info
                ]
                Heev "heev" "HEEV" [C Z] gate(N, N, N) [
                    Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, List(Values, Out), WORK, LWORK, RWORK, Info
                ]
                Syevd "syevd" "SYEVD" [S D] gate(N, N, N) [
                    Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, List(Values, Out),
                    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Heevd "heevd" "HEEVD" [C Z] gate(N, N, N) [
                    Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, List(Values, Out),
                    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Syevr "syevr" "SYEVR" [S D] gate(N, N, N) [
                    Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc, List(Support, Out),
                    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Heevr "heevr" "HEEVR" [C Z] gate(N, N, N) [
                    Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc, List(Support, Out),
                    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Syevx "syevx" "SYEVX" [S D] gate(N, N, N) [
                    Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc,
                    WORK, LWORK, RWORK, IWORK, List(Failures, Out), Info
                ]
                Heevx "heevx" "HEEVX" [C Z] gate(N, N, N) [
                    Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc,
                    WORK, LWORK, RWORK, IWORK, List(Failures, Out), Info
                ]
                Sygv "sygv" "SYGV" [S D] gate(N, N, N) [
                    Itype, Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, b(InOut, hermitian_triangle(N)), Ldb,
                    List(Values, Out), WORK, LWORK, RWORK, Info
                ]
                Hegv "hegv" "HEGV" [C Z] gate(N, N, N) [
                    Itype, Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, b(InOut, hermitian_triangle(N)), Ldb,
                    List(Values, Out), WORK, LWORK, RWORK, Info
                ]
                Sygvd "sygvd" "SYGVD" [S D] gate(N, N, N) [
                    Itype, Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, b(InOut, hermitian_triangle(N)), Ldb,
                    List(Values, Out), WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Hegvd "hegvd" "HEGVD" [C Z] gate(N, N, N) [
                    Itype, Jobz, Uplo, N, a(InOut, eigenvectors(N)), Lda, b(InOut, hermitian_triangle(N)), Ldb,
                    List(Values, Out), WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, Info
                ]
                Sygvx "sygvx" "SYGVX" [S D] gate(N, N, N) [
                    Itype, Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda,
                    b(InOut, hermitian_triangle(N)), Ldb, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc,
                    WORK, LWORK, RWORK, IWORK, List(Failures, Out), Info
                ]
                Hegvx "hegvx" "HEGVX" [C Z] gate(N, N, N) [
                    Itype, Jobz, Range, Uplo, N, a(InOut, hermitian_triangle(N)), Lda,
                    b(InOut, hermitian_triangle(N)), Ldb, Vl, Vu, Il, Iu, Abstol,
                    List(Count, Out), List(Values, Out), c(Out, selected(N)), Ldc,
                    WORK, LWORK, RWORK, IWORK, List(Failures, Out), Info
                ]
                Gesvd "gesvd" "GESVD" [S D C Z] gate(M, N, N) [
                    Jobu, Jobvt, M, N, a(InOut, full(M, N)), Lda, List(Values, Out),
                    b(Out, left_vectors(M, N)), Ldb, c(Out, right_vectors(M, N)), Ldc, WORK, LWORK, RWORK, Info
                ]
                Gesdd "gesdd" "GESDD" [S D C Z] gate(M, N, N) [
                    JobBoth, M, N, a(InOut, full(M, N)), Lda, List(Values, Out),
                    b(Out, left_vectors(M, N)), Ldb, c(Out, right_vectors(M, N)), Ldc, WORK, LWORK, RWORK, IWORK, Info
                ]
                Geev "geev" "GEEV" [S D C Z] gate(N, N, N) [
                    Jobz, Jobvr, N, a(InOut, full(N, N)), Lda, List(Roots, Out), List(ImaginaryParts, Out),
                    b(Out, left_vectors(N, N)), Ldb, c(Out, right_vectors(N, N)), Ldc, WORK, LWORK, RWORK, Info
                ]
                Geevx "geevx" "GEEVX" [S D C Z] gate(N, N, N) [
                    Balanc, Jobz, Jobvr, Sense, N, a(InOut, full(N, N)), Lda, List(Roots, Out), List(ImaginaryParts, Out),
                    b(Out, left_vectors(N, N)), Ldb, c(Out, right_vectors(N, N)), Ldc,
                    List(Low, Out), List(High, Out), List(Scales, Out), List(Norm, Out),
                    List(ValueConditions, Out), List(VectorConditions, Out), WORK, LWORK, RWORK, IworkIfReal, Info
                ]
                // R's QR, which comes from LINPACK. We pass on its column pivots and its workspace.
                Qrdc2 "qrdc2" "QRDC2" [D] gate(M, N, N) [
                    a(InOut, full(M, N)), Lda, M, N, Tol, List(Count, Out), List(Tau, Out), UNREAD, UNREAD
                ]
                // The same, followed by a fit. It is routed for itself, since some builds of R hide its call of the above.
                Qrls "qrls" "QRLS" [D] gate(M, N, N) [
                    a(InOut, full(M, N)), M, N, UNREAD, UNREAD, Tol, UNREAD, UNREAD, UNREAD,
                    List(Count, Out), UNREAD, List(Tau, Out), UNREAD
                ]
            }
            // The rest of BLAS that we route, by making level-3 calls of it.
            adapted {
                Gemv "gemv" "GEMV" [S D C Z] gate(M, N, N) [
                    TransA, M, N, Alpha, a(In, full(M, N)), Lda, X, Incx, Beta, Y, Incy
                ]
                Symv "symv" "SYMV" [S D] gate(N, N, N) [
                    Uplo, N, Alpha, a(In, symmetric(N)), Lda, X, Incx, Beta, Y, Incy
                ]
                Hemv "hemv" "HEMV" [C Z] gate(N, N, N) [
                    Uplo, N, Alpha, a(In, hermitian(N)), Lda, X, Incx, Beta, Y, Incy
                ]
                // gemmtr's name before LAPACK 3.12.1.
                Gemmt "gemmt" "GEMMT" [S D C Z] gate(N, N, K) [
                    Uplo, TransA, TransB, N, K, Alpha, a(In, op_a(N, K)), Lda, b(In, op_b(K, N)), Ldb, Beta,
                    c(InOut, triangle(N)), Ldc
                ]
                Gemm3m "gemm3m" "GEMM3M" [C Z] gate(M, N, K) [
                    TransA, TransB, M, N, K, Alpha, a(In, op_a(M, K)), Lda, b(In, op_b(K, N)), Ldb, Beta, c(InOut, full(M, N)), Ldc
                ]
                // Each of gemm's arguments is an array here, with an entry for each group or member.
                GemmBatch "gemm_batch" "GEMM_BATCH" [S D C Z] gate(M, N, K) [UNREAD, UNREAD, M, N, K, Unread(10, 10)]
                GemmBatchStrided "gemm_batch_strided" "GEMM_BATCH_STRIDED" [S D C Z] gate(M, N, K) [
                    TransA, TransB, M, N, K, Alpha, a(In, op_a(M, K)), Lda, Stride(Operand::A),
                    b(In, op_b(K, N)), Ldb, Stride(Operand::B), Beta, c(InOut, full(M, N)), Ldc, Stride(Operand::C), Members
                ]
            }
            // Heavy LAPACK routines that always stay on the CPU. A report says what they took.
            timed {
                Sytrs "sytrs" "SYTRS" [S D C Z] gate(N, N, K) [UNREAD, N, K, Unread(6, 6)]
                Hetrs "hetrs" "HETRS" [C Z] gate(N, N, K) [UNREAD, N, K, Unread(6, 6)]
                Sytri "sytri" "SYTRI" [S D C Z] gate(N, N, N) [UNREAD, N, Unread(5, 5)]
                Hetri "hetri" "HETRI" [C Z] gate(N, N, N) [UNREAD, N, Unread(5, 5)]
                Pstrf "pstrf" "PSTRF" [S D C Z] gate(N, N, N) [UNREAD, N, Unread(7, 7)]
                Gesvx "gesvx" "GESVX" [S D C Z] gate(N + K, N, N) [UNREAD, UNREAD, N, K, Unread(18, 18)]
                Geqp3 "geqp3" "GEQP3" [S D C Z] gate(M, N, N) [M, N, Unread(7, 8)]
                Geqrt "geqrt" "GEQRT" [S D C Z] gate(M, N, N) [M, N, Unread(7, 7)]
                Gelsy "gelsy" "GELSY" [S D C Z] gate(M, N, N) [M, N, K, Unread(10, 11)]
                Gelss "gelss" "GELSS" [S D C Z] gate(M, N, N) [M, N, K, Unread(10, 11)]
                Gees "gees" "GEES" [S D C Z] gate(N, N, N) [UNREAD, UNREAD, UNREAD, N, Unread(11, 11)]
                Gehrd "gehrd" "GEHRD" [S D C Z] gate(N, N, N) [N, Unread(8, 8)]
                Trsyl "trsyl" "TRSYL" [S D C Z] gate(M, N, N) [UNREAD, UNREAD, UNREAD, M, N, Unread(8, 8)]
                Ggev "ggev" "GGEV" [S D C Z] gate(N, N, N) [UNREAD, UNREAD, N, Unread(14, 14)]
                Gges "gges" "GGES" [S D C Z] gate(N, N, N) [UNREAD, UNREAD, UNREAD, UNREAD, N, Unread(16, 16)]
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
