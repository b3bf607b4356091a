/* overlap CALLS: small products whose operands change with every call, so that a stale tile shows. */
#include "product.h"

int main(int count, char **arguments) {
    enum { LARGEST = 40 };
    static double a[LARGEST * LARGEST], b[LARGEST * LARGEST], c[LARGEST * LARGEST];
    for (long call = 0; call < atol(arguments[1]); call++) {
        int m = 17 + call % 16, n = 17 + call / 16 % 16, k = 9 + call % 23;
        double alpha = 1, beta = call % 2;
        for (int i = 0; i < m * k; i++) a[i] = call + i % m;
        for (int i = 0; i < k * n; i++) b[i] = call % 101 + i / k;
        for (int i = 0; i < m * n; i++) c[i] = call - i;
        dgemm_("N", "N", &m, &n, &k, &alpha, a, &m, b, &k, &beta, c, &m, 1L, 1L);
        for (int i = 0; i < m * n; i++) CHECK(c[i] == k * (call + i % m) * (call % 101 + i / m) + beta * (call - i));
    }
}
