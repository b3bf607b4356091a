/* Uses all of offblas.h, and BLAS beside it. It is compiled as C and as C++. */
#include <offblas.h>

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
void cblas_dgemm(int, int, int, int, int, int, double, const double *, int, const double *, int, double, double *, int);
void cblas_sbgemm(int, int, int, int, int, int, float, const uint16_t *, int, const uint16_t *, int, float, float *, int);
double cblas_ddot(int, const double *, int, const double *, int);
#ifdef __cplusplus
}
#endif

static int counts_are(const char *routine, uint64_t host, uint64_t device) {
    offblas_counters counters;
    return offblas_get_counters(routine, &counters) == 0 && counters.host == host && counters.device == device && counters.recovered == 0;
}

static void multiply(int n) {
    static double a[400], c[400];
    for (int i = 0; i < n * n; i++) a[i] = 2;
    cblas_dgemm(OFFBLAS_COL_MAJOR, OFFBLAS_NO_TRANS, OFFBLAS_TRANS, n, n, n, 1, a, n, a, n, 0, c, n);
    assert(c[n * n - 1] == 4 * n && cblas_ddot(n, a, 1, a, 1) == 4 * n);
}

static void integers(int k, int32_t alpha, int32_t beta) {
    int8_t *a = (int8_t *)memset(malloc(2 * k), -128, 2 * k), *b = (int8_t *)memset(malloc(3 * k), -127, 3 * k);
    int32_t c[6] = {1, 1, 1, 1, 1, 2000000001};
    offblas_i8gemm(OFFBLAS_ROW_MAJOR, OFFBLAS_NO_TRANS, OFFBLAS_NO_TRANS, 2, 3, k, alpha, a, k ? k : 1, b, 3, beta, c, 3);
    assert((uint32_t)c[5] == (uint32_t)alpha * 128 * 127 * k + (uint32_t)beta * 2000000001);
}

int main(void) {
    offblas_counters unused;
    assert(offblas_get_mode() == OFFBLAS_NEVER && offblas_get_threshold("dgemm") == -1);
    multiply(20), multiply(20);
    assert(counts_are("dgemm", 2, 0));

    assert(offblas_set_threshold("dgemm", 100) == 0 && offblas_set_mode(OFFBLAS_THRESHOLD) == 0);
    assert(offblas_get_mode() == OFFBLAS_THRESHOLD && offblas_get_threshold("DSYRK") == 100);
    multiply(9), multiply(10);
    assert(counts_are("dgemm", 3, 1) && counts_are("zgemm", 0, 0));
    assert(offblas_set_threshold("dgemm", -1) == 0 && offblas_get_threshold("dgemm") == -1);
    assert(offblas_set_mode(4) == -1 && offblas_set_mode(-1) == -1 && offblas_set_threshold("ddot", 1) == -1 && offblas_set_threshold(0, 1) == -1);
    assert(offblas_get_counters("ddot", &unused) == -1 && offblas_get_counters("dgemm", 0) == -1);

    assert(offblas_set_mode(OFFBLAS_ALWAYS) == 0);
    integers(131071, 1, 0), integers(200000, 1, 0), integers(5, -77777, 3), integers(0, 1, 3);
    assert(counts_are("i8gemm", 3, 1));
    const uint16_t three_halves[] = {0x3fc0, 0x3fc0};
    float sum = 1;
    cblas_sbgemm(OFFBLAS_COL_MAJOR, OFFBLAS_NO_TRANS, OFFBLAS_NO_TRANS, 1, 1, 2, 2, three_halves, 1, three_halves, 2, 1, &sum, 1);
    assert(sum == 10 && counts_are(0, 6, 3));
    puts(offblas_version());
}
