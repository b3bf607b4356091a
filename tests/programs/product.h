/* What the C programs share: a dgemm whose result is checked exactly. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef INT
#define INT int
#endif

#define CHECK(condition) ((condition) ? (void)0 : (dprintf(1, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), _exit(99)))

void dgemm_();

/* C = A B + beta C on small integers. A and B have rank 2, so that the answer has a closed form. */
static void scaled_product(long m, long n, long k, double beta) {
    double *a = malloc(m * k * sizeof *a), *b = malloc(k * n * sizeof *b), *c = malloc(m * n * sizeof *c);
    double alpha = 1, sums[3] = {0};
    for (long l = 0; l < k; l++) {
        for (long i = 0; i < m; i++) a[i + l * m] = i % 17 + l % 5;
        for (long j = 0; j < n; j++) b[l + j * k] = j % 13 - l % 7;
        sums[0] += l % 5, sums[1] += l % 7, sums[2] += l % 5 * (l % 7);
    }
    for (long i = 0; i < m * n; i++) c[i] = i % 11;
    /* The upper half of a narrow integer is the next one, and must not be read. */
    INT sizes[] = {m, n, k, -1};
    dgemm_("N", "N", &sizes[0], &sizes[1], &sizes[2], &alpha, a, &sizes[0], b, &sizes[2], &beta, c, &sizes[0], 1L, 1L);
    for (long j = 0; j < n; j++)
        for (long i = 0; i < m; i++)
            CHECK(c[i + j * m] == k * (i % 17) * (j % 13) + j % 13 * sums[0] - i % 17 * sums[1] - sums[2] + (long)beta * ((i + j * m) % 11));
    free(a), free(b), free(c);
}

static void product_of(long m, long n, long k) { scaled_product(m, n, k, 2); }
static void product(long n) { product_of(n, n, n); }
