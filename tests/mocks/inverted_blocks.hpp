// getrf and potrf as rocSOLVER computes large ones: it multiplies by each diagonal block's inverse, where LAPACK substitutes.
#pragma once

#include "reference.hpp"

#include <cstring>

extern "C" {
#define DECLARE(x) void x##trtri_(...), x##trmm_(...), x##gemm_(...);
DECLARE(s) DECLARE(d) DECLARE(c) DECLARE(z)
#undef DECLARE
}

namespace reference {

inline bool inverts_blocks(const Call &x) {
    return (x.routine == GETRF && std::min(x.m, x.n) >= 2048) || (x.routine == POTRF && x.n > (x.is_double() ? 6400 : 1216));
}

// Gives LAPACK's info.
inline int factor_by_inverses(const Call &x) {
#define TYPED(name) const auto name = x.type == 's' ? s##name##_ : x.type == 'd' ? d##name##_ : x.type == 'c' ? c##name##_ : z##name##_;
    TYPED(trtri) TYPED(trmm) TYPED(gemm) TYPED(laswp)
#undef TYPED
    const int BLOCK = 128, lda = x.a.ld, step = 1, least = std::min(x.m, x.n);
    const size_t size = x.element_bytes();
    const auto at = [&](int64_t row, int64_t col) { return (char *)x.a.at + (row + col * lda) * size; };
    char one[16], minus_one[16];
    x.set({one}, 0, 0, 1), x.set({minus_one}, 0, 0, -1);
    const bool is_lu = x.routine == GETRF, is_below = !is_lu && x.uplo == 'L';
    const char uplo = is_lu ? 'L' : x.uplo, diag = is_lu ? 'U' : 'N', trans = is_lu ? 'N' : 'C';
    for (int first = 0; first < least; first += BLOCK) {
        const int width = std::min(BLOCK, least - first), end = first + width, rows = x.m - end, cols = x.n - end, first_swap = first + 1;
        int *const pivots = is_lu ? (int *)x.vector + first : nullptr;
        int info = compute({.routine = x.routine, .type = x.type, .m = is_lu ? x.m - first : width, .n = width, .a = {at(first, first), lda}, .vector = pivots, .uplo = x.uplo});
        if (info) return first + info;
        if (is_lu) {
            std::for_each(pivots, pivots + width, [&](int &row) { row += first; });
            laswp(&first, at(0, 0), &lda, &first_swap, &end, x.vector, &step);
            laswp(&cols, at(0, end), &lda, &first_swap, &end, x.vector, &step);
        }
        std::vector<char> inverse(width * width * size);
        for (int col = 0; col < width; ++col) memcpy(&inverse[col * width * size], at(first, first + col), width * size);
        trtri(&uplo, &diag, &width, inverse.data(), &width, &info, 1L, 1L);
        char *const below = at(end, first), *const beside = at(first, end);
        if (is_below) trmm("R", &uplo, &trans, &diag, &rows, &width, one, inverse.data(), &width, below, &lda, 1L, 1L, 1L, 1L);
        else trmm("L", &uplo, &trans, &diag, &width, &cols, one, inverse.data(), &width, beside, &lda, 1L, 1L, 1L, 1L);
        gemm(is_below ? "N" : &trans, is_below ? "C" : "N", &rows, &cols, &width, minus_one, is_lu || is_below ? below : beside, &lda,
             is_below ? below : beside, &lda, one, at(end, end), &lda, 1L, 1L);
    }
    return 0;
}

} // namespace reference
