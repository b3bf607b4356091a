/* jump_out ROUTINE ORDER JUMPS: a SIGALRM handler jumps out of that routine at random moments. */
#define _GNU_SOURCE
#include "product.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

static sigjmp_buf landing;
static int n, *pivots;
static double *a;

static void jump(int signal) { siglongjmp(landing, 1); }

static void multiply(void) {
    double one = 1, zero = 0;
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, a + n * n, &n, 1L, 1L);
}

static int (*dgetrf)(int layout, int, int, double *, int, int *);
static void factor_by_rows(void) {
    enum { ROW_MAJOR = 101 };
    dgetrf(ROW_MAJOR, n, n, a, n, pivots);
}

int main(int count, char **arguments) {
    void (*const call)(void) = strcmp(arguments[1], "dgemm") ? factor_by_rows : multiply;
    dgetrf = dlsym(RTLD_DEFAULT, "LAPACKE_dgetrf");
    n = atoi(arguments[2]), a = calloc(2 * n * n, sizeof *a), pivots = calloc(n, sizeof *pivots);
    for (int i = 0; i < n; i++) a[i + i * n] = 1;
    call();
    signal(SIGALRM, jump);
    for (volatile int jumps = atoi(arguments[3]); jumps > 0; jumps--) {
        if (!sigsetjmp(landing, 1)) {
            ualarm(1 + rand() % 1000, 0);
            for (;;) call();
        }
    }
    product(n);
    sigset_t blocked;
    CHECK(sigprocmask(SIG_BLOCK, 0, &blocked) == 0 && sigisemptyset(&blocked));
}
