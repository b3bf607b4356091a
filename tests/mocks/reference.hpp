// The routines of a vendor's LAPACK, computed honestly on host memory.
//
// Link with the static reference LAPACK and BLAS, and hide their symbols, so that no call reaches offblas:
// -Wl,--exclude-libs,ALL liblapack_pic.a libblas.a -lgfortran
#pragma once

#include <algorithm>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define REFERENCE_ROUTINES(X) X(getrf, getrf) X(getrs, getrs) X(laswp, laswp) X(potrf, potrf) X(sytrf, sytrf) X(geqrf, geqrf) X(orgqr, ungqr) X(ormqr, unmqr) X(syevd, heevd) X(gesvd, gesvd) X(geev, geev)

extern "C" {
#define DECLARE(real, complex) void s##real##_(...), d##real##_(...), c##complex##_(...), z##complex##_(...);
REFERENCE_ROUTINES(DECLARE)
#undef DECLARE
void chetrf_(...), zhetrf_(...);

// The reference's own would end the process with status 0.
__attribute__((visibility("hidden"))) void xerbla_(const char *name, const int *position, size_t length) {
    fprintf(stderr, "mock: VIOLATION: argument %d of %.*s is invalid\n", *position, int(length), name);
    abort();
}
}

namespace reference {

enum Routine { GETRF, GETRS, POTRF, SYTRF, HETRF, GEQRF, ORGQR, ORMQR, SYEVD, GESVD, GESVDP, GEEV };
inline const char *const NAMES[] = {"getrf", "getrs", "potrf", "sytrf", "hetrf", "geqrf", "orgqr", "ormqr", "syevd", "gesvd", "gesvdp", "geev"};

using Scalar = std::complex<double>;

struct Array {
    const void *at = nullptr;
    int64_t ld = 1;
};

struct Call {
    Routine routine;
    // s, d, c or z.
    char type;
    // getrs has `k` right-hand sides.
    int64_t m, n, k;
    Array a;
    // Pivots, tau or values.
    const void *vector = nullptr;
    // `c` is also B and U. `v` is the adjoint of V for gesvd, and V itself for gesvdp and geev.
    Array c = {}, v = {};
    // LAPACK's letters. The jobs are N, S or A for every routine; syevd has `left`, and geev `right`.
    char side = 'L', uplo = 'L', trans = 'N', left = 'N', right = 'N';
    bool wide_pivots = false;
    // getrs without its two solves, which is laswp: of the pivots from `first_swap` to `n`, among `m` rows.
    bool only_swaps = false;
    int first_swap = 1;

    bool is_complex() const { return type == 'c' || type == 'z'; }
    bool is_double() const { return type == 'd' || type == 'z'; }
    size_t real_bytes() const { return is_double() ? 8 : 4; }
    double epsilon() const { return is_double() ? 0x1p-52 : 0x1p-23; }
    size_t element_bytes() const { return real_bytes() * (is_complex() ? 2 : 1); }

    double real(const void *array, int64_t i) const { return is_double() ? static_cast<const double *>(array)[i] : static_cast<const float *>(array)[i]; }
    void set_real(const void *array, int64_t i, double value) const {
        if (is_double()) ((double *)array)[i] = value;
        else ((float *)array)[i] = value;
    }
    Scalar get(Array array, int64_t row, int64_t col) const {
        const int64_t i = row + col * array.ld;
        return is_complex() ? Scalar(real(array.at, 2 * i), real(array.at, 2 * i + 1)) : real(array.at, i);
    }
    void set(Array array, int64_t row, int64_t col, Scalar value) const {
        const int64_t i = row + col * array.ld;
        if (!is_complex()) return set_real(array.at, i, value.real());
        set_real(array.at, 2 * i, value.real());
        set_real(array.at, 2 * i + 1, value.imag());
    }
    int64_t pivot(int64_t i) const { return wide_pivots ? ((int64_t *)vector)[i] : ((int32_t *)vector)[i]; }
    void set_pivot(int64_t i, int64_t row) const {
        if (wide_pivots) ((int64_t *)vector)[i] = row;
        else ((int32_t *)vector)[i] = row;
    }
};

// Gives LAPACK's info.
inline int compute(const Call &x) {
#define TYPED(real, complex) const auto real = x.type == 's' ? s##real##_ : x.type == 'd' ? d##real##_ : x.type == 'c' ? c##complex##_ : z##complex##_;
    REFERENCE_ROUTINES(TYPED)
#undef TYPED
    const int m = x.m, n = x.n, k = x.k, lda = x.a.ld, ldc = x.c.ld, ldv = x.v.ld, least = std::min(m, n), one = 1, minus_one = -1;
    const bool is_quadratic = x.routine == SYEVD || x.routine == GESVD || x.routine == GESVDP;
    // Enough for any routine's blocked form.
    const int length = 8192 + 128 * (m + n) + (is_quadratic ? 2 * n * n : 0);
    std::vector<char> work_bytes(length * x.element_bytes()), real_bytes(length * x.real_bytes());
    std::vector<int> integers(5 * n + 3);
    const int integer_count = integers.size();
    void *const work = work_bytes.data(), *const reals = real_bytes.data();
    const void *const a = x.a.at, *const c = x.c.at, *const v = x.v.at, *const vector = x.vector;
    const char job = x.left == 'N' && x.right == 'N' ? 'N' : 'V';
    int info = 0;

    switch (x.routine) {
    case GETRF:
        getrf(&m, &n, a, &lda, integers.data(), &info);
        for (int i = 0; i < least; ++i) x.set_pivot(i, integers[i]);
        break;
    case GETRS:
        for (int i = 0; i < n; ++i) integers[i] = x.pivot(i);
        if (x.only_swaps) laswp(&k, c, &ldc, &x.first_swap, &n, integers.data(), x.trans == 'N' ? &one : &minus_one);
        else getrs(&x.trans, &n, &k, a, &lda, integers.data(), c, &ldc, &info, 1L);
        break;
    case POTRF: potrf(&x.uplo, &n, a, &lda, &info, 1L); break;
    case SYTRF:
    case HETRF:
        (x.routine == SYTRF ? sytrf : x.type == 'c' ? chetrf_ : zhetrf_)(&x.uplo, &n, a, &lda, integers.data(), work, &length, &info, 1L);
        for (int i = 0; i < n; ++i) x.set_pivot(i, integers[i]);
        break;
    case GEQRF: geqrf(&m, &n, a, &lda, vector, work, &length, &info); break;
    case ORGQR: orgqr(&m, &n, &k, a, &lda, vector, work, &length, &info); break;
    case ORMQR: ormqr(&x.side, &x.trans, &m, &n, &k, a, &lda, vector, c, &ldc, work, &length, &info, 1L, 1L); break;
    case SYEVD:
        if (x.is_complex()) syevd(&job, &x.uplo, &n, a, &lda, vector, work, &length, reals, &length, integers.data(), &integer_count, &info, 1L, 1L);
        else syevd(&job, &x.uplo, &n, a, &lda, vector, work, &length, integers.data(), &integer_count, &info, 1L, 1L);
        break;
    case GESVD:
    case GESVDP:
        if (x.is_complex()) gesvd(&x.left, &x.right, &m, &n, a, &lda, vector, c, &ldc, v, &ldv, work, &length, reals, &info, 1L, 1L);
        else gesvd(&x.left, &x.right, &m, &n, a, &lda, vector, c, &ldc, v, &ldv, work, &length, &info, 1L, 1L);
        for (int col = 0; x.routine == GESVDP && job == 'V' && col < n; ++col) {
            for (int row = 0; row <= col; ++row) {
                const Scalar upper = x.get(x.v, row, col), lower = x.get(x.v, col, row);
                x.set(x.v, row, col, std::conj(lower));
                x.set(x.v, col, row, std::conj(upper));
            }
        }
        break;
    case GEEV:
        if (x.is_complex()) geev("N", &job, &n, a, &lda, vector, nullptr, &one, v, &ldv, work, &length, reals, &info, 1L, 1L);
        else geev("N", &job, &n, a, &lda, vector, (char *)vector + n * x.real_bytes(), nullptr, &one, v, &ldv, work, &length, &info, 1L, 1L);
        break;
    }
    return info;
}

} // namespace reference
