/* LU of the identity, with 64-bit integers. */
#include "product.h"

#include <string.h>

void dgetrf_();

enum { N = 600 };
static double a[N][N];

int main(void) {
    long n = N, info = -1, pivots[N];
    memset(pivots, 0xff, sizeof pivots);
    for (int i = 0; i < N; i++) a[i][i] = 1;
    dgetrf_(&n, &n, a, &n, pivots, &info);
    CHECK(info == 0);
    for (int i = 0; i < N; i++) CHECK(pivots[i] == i + 1);
}
