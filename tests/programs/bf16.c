/* A product of ones in bfloat16, then one in double precision. */
#include "product.h"

void sbgemm_();

int main(void) {
    enum { N = 64, ONE = 0x3f80 };
    static unsigned short a[N * N];
    static float c[N * N];
    int n = N;
    float one = 1, zero = 0;
    for (int i = 0; i < N * N; i++) a[i] = ONE;
    sbgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n, 1L, 1L);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == N);
    product(99);
}
