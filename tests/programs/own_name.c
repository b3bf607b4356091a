/* With -DNAME=dgemm, a library whose helper has that name, takes its sizes by value and calls the real routine.
 * With -DOWN_BLAS it also holds that routine. With neither, the program that uses the helper. */
#include "product.h"

#ifdef NAME
#ifdef OWN_BLAS
void dgemm_(char *transa, char *transb, int *m, int *n, int *k, double *alpha, double *a, int *lda, double *b, int *ldb, double *beta, double *c, int *ldc) {
    *c = *k * *a * *b;
}
int isamax_(void) { return 2; }
#endif
double NAME(int n, double *a, double *c) {
    double one = 1, zero = 0;
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n);
    return c[0];
}
#else
enum { N = 300 };
static double a[N * N], c[N * N];
double HELPER(int, double *, double *);
int main(void) {
    for (int i = 0; i < N * N; i++) a[i] = 1;
    printf("%g\n", HELPER(N, a, c));
}
#endif
