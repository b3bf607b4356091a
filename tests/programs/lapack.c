/* LU and Cholesky in a program that may have no LAPACK but ours. It is also built with 64-bit integers. */
#include "product.h"

#include <math.h>

void dgesv_(), dposv_(), dgetrf_(), dpotrf_();

enum { N = 70 };
static double a[N][N], b[N];
static int errors;

void xerbla_(void) { errors++; }

/* x = 1, 2, 3, ... solves it. With `shift` the rows are rotated, so that LU must pivot. */
static void fill(int shift) {
    for (int i = 0; i < N; i++) {
        b[i] = 0;
        for (int j = 0; j < N; j++) b[i] += (j + 1) * (a[j][i] = 1.0 / (1 + abs((i + shift) % N - j)) + 3 * ((i + shift) % N == j));
    }
}

static void check_solution(void) {
    for (int i = 0; i < N; i++) CHECK(fabs(b[i] - (i + 1)) < 1e-11);
}

int main(void) {
    INT n = N, one = 1, info[2] = {-9, -9}, pivots[N + 1] = {[N] = -9};
    fill(5), dgesv_(&n, &one, a, &n, pivots, b, &n, info), check_solution();
    CHECK(info[0] == 0 && info[1] == -9 && pivots[0] == N - 4 && pivots[N - 1] == N && pivots[N] == -9);

    fill(0);
    for (int j = 0; j < N; j++)
        for (int i = 0; i < j; i++) a[j][i] = NAN;
    dposv_("L", &n, &one, a, &n, b, &n, info, 1L), check_solution();
    CHECK(info[0] == 0 && isnan(a[N - 1][0]) && isnan(a[N - 1][N - 2]));

    fill(0);
    for (int i = 0; i < N; i++) a[50][i] = a[60][i] = 0;
    dgetrf_(&n, &n, a, &n, pivots, info);
    CHECK(info[0] == 51);

    fill(0), a[40][40] = -1, dpotrf_("U", &n, a, &n, info, 1L);
    CHECK(info[0] == 41);

    dgetrf_(&n, &n, a, &one, pivots, info);
    CHECK(info[0] == -4 && errors == 1);
}
