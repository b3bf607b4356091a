/* One batch of products of order 32. They share A, and their outputs are interleaved, as a tensor's are. */
#define _GNU_SOURCE
#include <dlfcn.h>

enum { N = 32, MEMBERS = 500, COLUMN_MAJOR = 102, NO_TRANSPOSE = 111 };

static double a[N][N], b[MEMBERS][N][N], c[N][MEMBERS][N];

int main(void) {
    void (*strided)(int, int, int, int, int, int, double, void *, int, int, void *, int, int, double, void *, int, int, int) =
        dlsym(RTLD_DEFAULT, "cblas_dgemm_batch_strided");
    for (int i = 0; i < N; i++) {
        a[i][i] = 1 + i;
        for (int member = 0; member < MEMBERS; member++) b[member][i][i] = member;
    }
    strided(COLUMN_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, N, N, N, 1, a, N, 0, b, N, N * N, 0, c, MEMBERS * N, N, MEMBERS);
    for (int at = 0; at < N * MEMBERS * N; at++) {
        int col = at / N / MEMBERS, member = at / N % MEMBERS, row = at % N;
        if (c[col][member][row] != (row == col) * (1 + row) * member) return 1;
    }
}
