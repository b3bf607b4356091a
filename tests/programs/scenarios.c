/* Things that real programs do. Each argument names a step, perhaps with numbers: "product:300". */
#define _GNU_SOURCE
#include "product.h"

#include <complex.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

void sgemm_(), cgemm_(), zgemm_(), dsyrk_(), dtrsm_();
void cblas_dgemm(int, int, int, int, int, int, double, const double *, int, const double *, int, double, double *, int);

static long x, y, z;
static int errors, error_position;

void xerbla_(const char *name, const int *position) { errors += strncmp(name, "DGEMM", 5) == 0, error_position = *position; }

static double *filled(long count, double value) {
    double *values = malloc(count * sizeof *values);
    for (long i = 0; i < count; i++) values[i] = value;
    return values;
}

static void *of_mock(const char *name) { return dlsym(dlopen(getenv("MOCK_LIBRARY"), RTLD_NOW), name); }
static void *of_control(const char *name) { return dlsym(dlopen(getenv("MOCK_CONTROL"), RTLD_NOW), name); }
static long stat_of(const char *name) { return ((long (*)(const char *))of_control("mock_stat"))(name); }

static void do_product(void) { product_of(x, y ? y : x, z ? z : x); }
static void do_overwrite(void) { scaled_product(x, y ? y : x, z ? z : x, 0); }
static void do_repeat(void) { for (long i = 0; i < y; i++) product(x); }
static void do_sleep(void) { usleep(1000 * x); }
static void do_exit(void) { exit(x); }
static void do_arm(void) { ((void (*)(long, int))of_control("mock_arm"))(x, y); }
static void do_reset(void) { ((void (*)(void))of_mock("mock_reset"))(); }
/* Another program comes to hold x MiB of the mock's memory. We notice within a second. */
static void do_occupy(void) {
    char bytes[32];
    sprintf(bytes, "%ld", x << 20);
    CHECK(setenv("MOCK_OCCUPIED", bytes, 1) == 0);
    usleep(1100000);
}
static void do_held(void) { printf("%ld\n", stat_of("held") + stat_of("pinned")); }
static void do_allocations(void) { printf("%ld\n", stat_of("allocations")); }
static void do_allocate(void) { void *volatile memory = malloc(x << 20); CHECK(memory); }
static void do_chdir(void) { CHECK(chdir("/") == 0); }
static void do_inventory(void) {
    char command[99];
    snprintf(command, sizeof command, "cd /proc/%d; ls task | wc -l; ls fd; cat maps", getpid());
    CHECK(system(command) == 0);
}

static long offloaded(void) {
    long counters[3];
    ((int (*)(const char *, long *))dlsym(RTLD_DEFAULT, "offblas_get_counters"))(0, counters);
    return counters[1];
}

/* Products until the mock has begun its start, and then its first kernel. None may have waited for either. */
static void do_until_offloaded(void) {
    while (!stat_of("starts")) product(x);
    CHECK(!offloaded());
    while (stat_of("kernels") < y) product(x);
    CHECK(!offloaded());
    while (!offloaded()) product(x);
}

/* Products until the mock has begun y starts. */
static void do_until_started(void) { while (stat_of("starts") < y) product(x); }

/* Another thread sets the mode to x as soon as the mock begins its start. */
static void *set_mode_at_the_start(void *mode) {
    while (!stat_of("starts")) usleep(1000);
    ((int (*)(int))dlsym(RTLD_DEFAULT, "offblas_set_mode"))((long)mode);
    return 0;
}
static void do_change_mode_soon(void) {
    pthread_t thread;
    pthread_create(&thread, 0, set_mode_at_the_start, (void *)x);
}

static void do_cblas(void) {
    double *a = filled(x * x, 1), *c = filled(x * x, NAN);
    cblas_dgemm(101, 111, 112, x, x, x, 2, a, x, a, x, 0, c, x);
    CHECK(c[0] == 2 * x && c[x * x - 1] == 2 * x);
}

static void do_bad_argument(void) {
    int m = -1, n = 2;
    double one = 1, *c = filled(4, 7);
    dgemm_("N", "N", &m, &n, &n, &one, c, &n, c, &n, &one, c, &n, 1L, 1L);
    CHECK(errors == 1 && error_position == 3 && c[0] == 7 && c[3] == 7);
}

/* First a call that leaves NaN in every device buffer, then one with beta = 0 or -0 on a C of NaN. */
#define BETA_ZERO(gemm, T) \
    for (int sign = 1; sign >= -1; sign -= 2) { \
        int n = 65; \
        T *a = malloc(n * n * sizeof(T)), *c = malloc(n * n * sizeof(T)), one = 1, zero = sign * 0.0; \
        for (int i = 0; i < n * n; i++) a[i] = c[i] = NAN; \
        gemm("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n, 1L, 1L); \
        for (int i = 0; i < n * n; i++) a[i] = 1; \
        gemm("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n, 1L, 1L); \
        for (int i = 0; i < n * n; i++) CHECK(c[i] == 65); \
    }
static void do_beta_zero(void) { BETA_ZERO(sgemm_, float) BETA_ZERO(dgemm_, double) BETA_ZERO(cgemm_, float complex) BETA_ZERO(zgemm_, double complex) }

static void do_alpha_zero(void) {
    int n = 65;
    double *a = filled(n * n, NAN), *c = filled(n * n, 3), zero = 0, two = 2;
    dgemm_("N", "N", &n, &n, &n, &zero, a, &n, a, &n, &two, c, &n, 1L, 1L);
    for (int i = 0; i < n * n; i++) CHECK(c[i] == 6);
}

/* A times the identity is A, to the last bit. */
#define EXACT(gemm, T, value) { \
        int n = x; \
        T *a = malloc(n * n * sizeof(T)), *b = calloc(n * n, sizeof(T)), *c = malloc(n * n * sizeof(T)), one = 1, zero = 0; \
        for (int i = 0; i < n * n; i++) a[i] = value, b[i] = i % (n + 1) == 0; \
        gemm("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n, 1L, 1L); \
        CHECK(memcmp(a, c, n * n * sizeof(T)) == 0); \
    }
static void do_single(void) { EXACT(sgemm_, float, 1 + 0x1p-20f) }
static void do_double(void) { EXACT(dgemm_, double, 1 + 0x1p-40) }
static void do_complex(void) { EXACT(zgemm_, double complex, 1 + 0x1p-40 * I) }

static void do_huge_lda(void) {
    int n = 3, lda = (1 << 30) + 1;
    double *a = mmap(0, (2L * lda + 3) * sizeof *a, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), one = 1, zero = 0, c[9];
    for (long j = 0; j < 3; j++) {
        CHECK(mprotect((void *)((long)(a + j * lda) & -sysconf(_SC_PAGESIZE)), 64, PROT_READ | PROT_WRITE) == 0);
        for (int i = 0; i < 3; i++) a[i + j * lda] = 1 + i + 3 * j;
    }
    dgemm_("N", "N", &n, &n, &n, &one, a, &lda, a, &lda, &zero, c, &n, 1L, 1L);
    CHECK(memcmp(c, (double[]){30, 36, 42, 66, 81, 96, 102, 126, 150}, sizeof c) == 0);
}

static void do_hidden_lengths(void) {
    int n = 2;
    double a[] = {1, 2, 3, 4}, one = 1, zero = 0, with[4], without[4];
    dgemm_("n", "Transpose", &n, &n, &n, &one, a, &n, a, &n, &zero, with, &n, 1L, 9L);
    dgemm_("n", "Transpose", &n, &n, &n, &one, a, &n, a, &n, &zero, without, &n);
    CHECK(memcmp(with, (double[]){10, 14, 14, 20}, sizeof with) == 0 && memcmp(with, without, sizeof with) == 0);
}

/* The stored part of each column ends at the end of a page, and the rest of it cannot be touched at all. */
static double *upper_only(int n, int strictly, int *ld) {
    const long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(0, 2 * page * (n + 1), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int j = 0; j < n; j++) mprotect(pages + 2 * page * j, page, PROT_READ | PROT_WRITE);
    *ld = 2 * page / sizeof(double) - 1;
    return (double *)(pages + page) - 1 + strictly;
}

static void do_other_triangle(void) {
    int n = 90, ld;
    double *a = filled(n * n, 1), *c = upper_only(n, 0, &ld), *t = upper_only(n, 1, &ld), one = 1, two = 2;
    for (long j = 0; j < n; j++)
        for (long i = 0; i <= j; i++) c[i + j * ld] = 1;
    dsyrk_("U", "N", &n, &n, &one, a, &n, &two, c, &ld, 1L, 1L);
    for (long j = 0; j < n; j++)
        for (long i = 0; i <= j; i++) CHECK(c[i + j * ld] == n + 2);
    for (long j = 1; j < n; j++) t[j - 1 + j * ld] = -1;
    dtrsm_("L", "U", "N", "U", &n, &n, &one, t, &ld, a, &n, 1L, 1L, 1L, 1L);
    for (int i = 0; i < n * n; i++) CHECK(a[i] == n - i % n);
    free(a);
}

/* Rows of very different sizes, then an infinity and a NaN among them. */
static void do_wild_values(void) {
    int n = 120;
    double *a = filled(n * n, 0), *b = filled(n * n, 0), *c = filled(n * n, 0), one = 1, zero = 0;
    for (int scale = 1; scale <= 9; scale += 4) {
        for (int i = 0; i < n * n; i++) a[i] = ldexp(sin(i), scale * (i % n - 60)), b[i] = ldexp(cos(i), scale * (i % 97 - 60));
        for (int special = 0; special < 3; special++) {
            a[5] = (double[]){1, INFINITY, NAN}[special];
            dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n, 1L, 1L);
            CHECK(special == 0 || !isfinite(c[5]));
            dsyrk_("L", "N", &n, &n, &one, a, &n, &zero, c, &n, 1L, 1L);
        }
    }
}

static atomic_long products_done;
static void *multiply(void *count) {
    for (long i = 0; i < (long)count; i++) product(200), products_done++;
    return 0;
}

static void do_background(void) {
    pthread_t thread;
    pthread_create(&thread, 0, multiply, (void *)(1L << 40));
    while (products_done < x) usleep(1000);
    usleep(1000 * y);
}

static void *leave(void *unused) { exit(x); }
static void do_exit_on_thread(void) {
    pthread_t thread;
    pthread_create(&thread, 0, leave, 0);
    pause();
}

static void do_threads(void) {
    pthread_t threads[64];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (z) CHECK(pthread_attr_setstacksize(&attributes, z) == 0);
    for (long i = 0; i < x; i++) pthread_create(&threads[i], &attributes, multiply, (void *)y);
    for (long i = 0; i < x; i++) pthread_join(threads[i], 0);
}

static void *multiply_small(void *unused) {
    for (int i = 0; i < 1000; i++) product(4);
    return 0;
}
static void do_small_threads(void) {
    pthread_t threads[400];
    for (long i = 0; i < x; i++) pthread_create(&threads[i], 0, multiply_small, 0);
    for (long i = 0; i < x; i++) pthread_join(threads[i], 0);
}

/* While another thread waits for a kernel that has been made to hang, small calls go on. */
static void do_small_during_hang(void) {
    pthread_t thread;
    pthread_create(&thread, 0, multiply, (void *)1L);
    while (!stat_of("faults")) usleep(1000);
    multiply_small(0);
    CHECK(products_done == 0);
    pthread_join(thread, 0);
}

static void do_fork(void) {
    for (int round = 0; round < (x ? x : 1); round++) {
        int status;
        fflush(0);
        if (fork() == 0) product(300), exit(5);
        CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 5);
    }
}

static void in_exit_handler(void) { product(300), puts("handler ran"); }
static void do_atexit(void) { atexit(in_exit_handler); }

static void *plugin(const char *variable) {
    void *library = dlopen(getenv(variable), RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    return library;
}
static void do_plugin(void) { dlclose(plugin("PLUGIN")); }

static volatile sig_atomic_t ticks, foreign_ticks;
static void tick(int signal) { ticks++, foreign_ticks += syscall(SYS_gettid) != getpid(); }

/* Traps, flags, errno and signal handlers are as they were, under a storm of signals. */
static void do_guest(void) {
    struct sigaction before[32], after;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, 0);
    for (int signal = 1; signal < 32; signal++) sigaction(signal, 0, &before[signal]);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
    for (int round = 0; round < 20 || !ticks; round++) {
        feclearexcept(FE_ALL_EXCEPT);
        feenableexcept(FE_ALL_EXCEPT);
        const int traps = fegetexcept();
        errno = EDOM;
        product(200);
        CHECK(errno == EDOM && fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT));
        fedisableexcept(FE_ALL_EXCEPT);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
    for (int signal = 1; signal < 32; signal++) CHECK(sigaction(signal, 0, &after) != 0 || after.sa_handler == before[signal].sa_handler);
    CHECK(foreign_ticks == 0);
}

static void do_round_up(void) { fesetround(FE_UPWARD); }

/* 0: closed. 1: a pipe that nobody has open. 2: a full pipe. */
static void do_break_stderr(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], 2) == 2);
    static char block[65536];
    if (x == 2) CHECK(write(2, block, sizeof block) > 0);
    else close(x ? ends[0] : 2);
}

static void *mapped(long count, double value) {
    double *values = mmap(0, count * sizeof *values, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; value && i < count; i++) values[i] = value;
    return values;
}

/* A is read-only, and C's pages have never been touched. */
static void do_read_only_into_fresh(void) {
    int n = x;
    double *a = mapped(x * x, 1), *b = mapped(x * x, 2), *c = mapped(x * x, 0), one = 1, zero = 0;
    CHECK(mprotect(a, x * x * sizeof *a, PROT_READ) == 0);
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n, 1L, 1L);
    for (long i = 0; i < x * x; i++) CHECK(c[i] == 2 * n);
}

/* The flags after C = A B + beta C, where one element of each is given and the rest are 1. */
static int flags_of_product(double in_a, double in_b, double beta, double in_c) {
    int n = 200;
    double *a = filled(n * n, 1), *b = filled(n * n, 1), *c = filled(n * n, 1), one = 1;
    a[77 + 5 * n] = in_a, b[5 + 99 * n] = in_b, c[77 + 99 * n] = in_c;
    feclearexcept(FE_ALL_EXCEPT);
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &beta, c, &n, 1L, 1L);
    free(a), free(b), free(c);
    return fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
}

static int flags_of_solve(double diagonal, double in_b) {
    int n = 200;
    double *a = filled(n * n, 0), *b = filled(n * n, 1), one = 1;
    for (int i = 0; i < n; i++) a[i + i * n] = i == n - 1 ? diagonal : 1;
    b[n * n - 1] = in_b;
    feclearexcept(FE_ALL_EXCEPT);
    dtrsm_("L", "L", "N", "N", &n, &n, &one, a, &n, b, &n, 1L, 1L, 1L, 1L);
    return fetestexcept(FE_OVERFLOW | FE_INVALID);
}

/* These hold on the reference BLAS too. */
static void do_flags(void) {
    for (int beta = 0; beta < 2; beta++) {
        CHECK(flags_of_product(1e200, 1e200, beta, 1) == FE_OVERFLOW);
        CHECK(flags_of_product(INFINITY, 0, beta, 1) == FE_INVALID);
        CHECK(flags_of_product(1e150, 1e150, beta, 1) == 0);
        CHECK(flags_of_product(INFINITY, 1, beta, 1) == 0);
        CHECK(flags_of_product(NAN, 1, beta, 1) == 0);
        CHECK(flags_of_product(1, 1, beta, NAN) == 0);
    }
    CHECK(flags_of_product(1, 1, 4, 1e308) == FE_OVERFLOW);
    CHECK(flags_of_solve(1e-200, 1e200) == FE_OVERFLOW && flags_of_solve(1, INFINITY) == 0);
}

static sigjmp_buf landing;
static void jump(int signal) { siglongjmp(landing, 1); }

/* Signals the main thread once the mock has run so many more kernels. */
static void *interrupt(void *main_thread) {
    for (long until = stat_of("kernels") + x; stat_of("kernels") < until;) usleep(100);
    pthread_kill(*(pthread_t *)main_thread, SIGALRM);
    return 0;
}

/* A handler jumps out of a product, whose matrices are then taken away. Touching them would crash. */
static void do_jump(void) {
    int n = 1200;
    double *all = mapped(3L * n * n, 1), one = 1, beta = y;
    pthread_t self = pthread_self(), other;
    signal(SIGALRM, jump);
    if (!sigsetjmp(landing, 1)) {
        pthread_create(&other, 0, interrupt, &self);
        dgemm_("N", "N", &n, &n, &n, &one, all, &n, all + n * n, &n, &beta, all + 2 * n * n, &n, 1L, 1L);
        CHECK(!"the call ended before the signal");
    }
    CHECK(mprotect(all, 3L * n * n * sizeof *all, PROT_NONE) == 0 && stat_of("registered") == 0);
    usleep(200000);
}

/* Threads multiply until the mock has had kernels of two of them queued at once. */
static void *multiply_until_overlap(void *unused) {
    for (int calls = 0; stat_of("busy_handles") < 2; calls++) CHECK(calls < 5000), product(200);
    return multiply((void *)y);
}
static void do_overlap(void) {
    pthread_t threads[64];
    for (long i = 0; i < x; i++) pthread_create(&threads[i], 0, multiply_until_overlap, 0);
    for (long i = 0; i < x; i++) pthread_join(threads[i], 0);
}

/* A thread that spun, or woke to poll, would take far more than this. */
static void do_idle(void) {
    usleep(300000);
    const clock_t before = clock();
    sleep(1);
    CHECK(clock() - before < CLOCKS_PER_SEC / 500);
}

static void do_load_runtime(void) { CHECK(of_mock("cuInit")); }
static void do_start_runtime(void) { CHECK(((int (*)(unsigned))of_mock("cuInit"))(0) == 0); }
static void do_start_runtime_in_child(void) {
    int status;
    if (fork() == 0) do_start_runtime(), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
}

#define STEP(name) {#name, do_##name}
static const struct { const char *name; void (*run)(void); } steps[] = {
    STEP(product), STEP(repeat), STEP(sleep), STEP(exit), STEP(arm), STEP(reset), STEP(held), STEP(allocations), STEP(allocate), STEP(chdir),
    STEP(inventory), STEP(cblas), STEP(bad_argument), STEP(beta_zero), STEP(alpha_zero), STEP(single), STEP(double), STEP(complex),
    STEP(huge_lda), STEP(hidden_lengths), STEP(other_triangle), STEP(wild_values), STEP(background), STEP(exit_on_thread),
    STEP(threads), STEP(small_threads), STEP(small_during_hang), STEP(fork), STEP(atexit), STEP(plugin), STEP(guest), STEP(round_up),
    STEP(break_stderr), STEP(until_offloaded), STEP(overwrite), STEP(read_only_into_fresh), STEP(flags), STEP(jump), STEP(overlap),
    STEP(idle), STEP(change_mode_soon), STEP(load_runtime), STEP(start_runtime), STEP(start_runtime_in_child), STEP(occupy),
    STEP(until_started),
};

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        char name[32];
        size_t step = 0;
        x = y = z = 0;
        sscanf(arguments[i], "%31[a-z_]:%ld:%ld:%ld", name, &x, &y, &z);
        while (strcmp(steps[step].name, name)) CHECK(++step < sizeof steps / sizeof *steps);
        steps[step].run();
    }
}
