/* Cholesky and trsm of a Gaussian kernel matrix that is barely positive definite. Prints each backward error. */
#include "product.h"

#include <math.h>
#include <string.h>

void dpotrf_(), dtrsm_();

enum { N = 512 };
static double kernel[N][N], factor[N][N], x[N][N];

/* Element (i, j) of the factor, or of its transpose. */
static double op(char trans, int i, int j) { return trans == 'T' ? op('N', j, i) : i >= j ? factor[j][i] : 0; }

int main(void) {
    int n = N, info;
    double one = 1;
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++) kernel[j][i] = exp(-pow((i - j) / (N - 1.0), 2) / 0.02) + 1e-12 * (i == j);
    memcpy(factor, kernel, sizeof kernel);
    dpotrf_("L", &n, factor, &n, &info, 1L);
    CHECK(info == 0);

    for (int flags = 0; flags < 4; flags++) {
        const char side = "LR"[flags / 2], trans = "NT"[flags % 2];
        memcpy(x, kernel, sizeof kernel);
        dtrsm_(&side, "L", &trans, "N", &n, &n, &one, factor, &n, x, &n, 1L, 1L, 1L, 1L);
        /* Substitution keeps each residual within n roundings of the sum of its terms' sizes. */
        double worst = 0;
        for (int j = 0; j < N; j += 7)
            for (int i = 0; i < N; i += 3) {
                long double residual = -kernel[j][i], size = 0;
                for (int l = 0; l < N; l++) {
                    const long double term = side == 'L' ? (long double)op(trans, i, l) * x[j][l] : (long double)x[l][i] * op(trans, l, j);
                    residual += term, size += fabsl(term);
                }
                CHECK(isfinite(residual));
                worst = fmax(worst, fabsl(residual) / size);
            }
        printf("%g\n", worst);
    }
}
