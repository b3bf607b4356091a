/* A whole program, in double precision. Each argument is one of:

     THREADS:COUNT:M:N:K:BETA   COUNT calls of dgemm in each of THREADS threads
     gemv:COUNT:M:N             COUNT calls of dgemv
     batch:COUNT:MEMBERS:N      COUNT calls of cblas_dgemm_batch_strided
     ROUTINE:COUNT:N             getrf, gesv (with N right-hand sides), potrf, potri, geqrf, syevd, sygvd, gesdd or geev
     sleep:S                    idles

   "/R" after a dgemm or a dgemv rewrites A before every Rth call.

   Prints each argument's seconds, without the time to fill its matrices, and the first thread's median call.
   For "sleep:S" it prints the CPU seconds that the process used meanwhile. At the end it prints its peak KiB. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void dgemm_(), dgemv_();
/* Products need no LAPACK to be linked. */
__attribute__((weak)) void dgetrf_(), dgesv_(), dpotrf_(), dpotri_(), dgeqrf_(), dsyevd_(), dsygvd_(), dgesdd_(), dgeev_();

enum { MOST_THREADS = 256, USAGE = 2, COLUMN_MAJOR = 102, NO_TRANSPOSE = 111 };

static int count, m, n, k, members, rewrite_period, unit = 1;
static double one = 1, beta, *times, *first_matrices;
/* What the first thread has spent on filling matrices between its calls. */
static double filling_seconds;

static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec * 1e-9; }

static int ascending(const void *x, const void *y) { return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y); }

static void fill(double *matrix, size_t length, int phase) {
    for (size_t i = 0; i < length; i++) matrix[i] = (i + phase) % 7 * 0.125;
}

/* Products: each takes A, B and C, one after the other. */

static void gemm(double *a, double *b, double *c) { dgemm_("N", "N", &m, &n, &k, &one, a, &m, b, &k, &beta, c, &m); }

static void gemv(double *a, double *x, double *y) { dgemv_("N", &m, &k, &one, a, &m, x, &unit, &beta, y, &unit); }

static void batch(double *a, double *b, double *c) {
    void (*strided)(int, int, int, int, int, int, double, double *, int, int, double *, int, int, double, double *, int, int, int) =
        dlsym(RTLD_DEFAULT, "cblas_dgemm_batch_strided");
    if (!strided) fputs("calls: no library has cblas_dgemm_batch_strided\n", stderr), exit(1);
    strided(COLUMN_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, a, n, n * n, b, n, n * n, 0, c, n, n * n, members);
}

static void (*product)(double *, double *, double *);

static void *multiply(void *matrices) {
    double *a = matrices, *b = a + (size_t)members * m * k, *c = b + (size_t)members * k * n;
    for (int call = 0; call < count; call++) {
        double before = now();
        int rewrites = rewrite_period && call && call % rewrite_period == 0;
        if (rewrites) fill(a, b - a, call);
        double start = now();
        product(a, b, c);
        if (matrices != first_matrices) continue;
        times[call] = now() - start;
        filling_seconds += rewrites ? start - before : 0;
    }
    return NULL;
}

static double time_products(int threads) {
    size_t each = members * ((size_t)m * k + (size_t)k * n + (size_t)m * n);
    double *matrices = first_matrices = malloc(threads * each * sizeof *matrices);
    fill(matrices, threads * each, 0);
    pthread_t others[MOST_THREADS];
    filling_seconds = 0;
    double start = now();
    for (int t = 1; t < threads; t++) pthread_create(&others[t], NULL, multiply, matrices + t * each);
    multiply(matrices);
    for (int t = 1; t < threads; t++) pthread_join(others[t], NULL);
    double took = now() - start - filling_seconds;
    free(matrices);
    return took;
}

/* LAPACK's routines. */

enum Routine { GETRF, GESV, POTRF, POTRI, GEQRF, SYEVD, SYGVD, GESDD, GEEV, ROUTINES };
static const char *const ROUTINE_NAMES[] = {"getrf", "gesv", "potrf", "potri", "geqrf", "syevd", "sygvd", "gesdd", "geev"};

struct Arrays { double *a, *b, *c, *values, *work; int *integers, length, integer_length; };

/* Numbers in [-0.5, 0.5), which a diagonal of n makes positive definite, or a well-conditioned triangle. */
static void fill_randomly(double *matrix, double diagonal) {
    unsigned long state = 1 + diagonal;
    for (size_t i = 0; i < (size_t)n * n; i++) matrix[i] = ((state = state * 6364136223846793005 + 1442695040888963407) >> 11) * 0x1p-53 - 0.5;
    for (size_t i = 0; i < (size_t)n; i++) matrix[i * (n + 1)] += diagonal;
}

static void call_routine(enum Routine routine, struct Arrays x) {
    int info = 0;
    switch (routine) {
    case GETRF: dgetrf_(&n, &n, x.a, &n, x.integers, &info); break;
    case GESV: dgesv_(&n, &n, x.a, &n, x.integers, x.b, &n, &info); break;
    case POTRF: dpotrf_("L", &n, x.a, &n, &info, 1L); break;
    case POTRI: dpotri_("L", &n, x.a, &n, &info, 1L); break;
    case GEQRF: dgeqrf_(&n, &n, x.a, &n, x.values, x.work, &x.length, &info); break;
    case SYEVD: dsyevd_("V", "L", &n, x.a, &n, x.values, x.work, &x.length, x.integers, &x.integer_length, &info, 1L, 1L); break;
    case SYGVD: dsygvd_(&unit, "V", "L", &n, x.a, &n, x.b, &n, x.values, x.work, &x.length, x.integers, &x.integer_length, &info, 1L, 1L); break;
    case GESDD: dgesdd_("S", &n, &n, x.a, &n, x.values, x.b, &n, x.c, &n, x.work, &x.length, x.integers, &info, 1L); break;
    case GEEV: dgeev_("N", "V", &n, x.a, &n, x.values, x.values + n, x.c, &n, x.b, &n, x.work, &x.length, &info, 1L, 1L); break;
    case ROUTINES: abort();
    }
    if (info) fprintf(stderr, "calls: %s gave info %d\n", ROUTINE_NAMES[routine], info), exit(1);
}

static double time_routine(enum Routine routine) {
    if (!dgeev_) fputs("calls: no LAPACK is linked\n", stderr), exit(1);
    size_t square = (size_t)n * n;
    /* Room for any routine's blocked form. Pages that it does not use cost nothing. */
    struct Arrays x = {.length = (routine == GESDD ? 4 : routine == SYEVD || routine == SYGVD ? 2 : 0) * square + 256 * n, .integer_length = 8 * n + 3};
    x.a = malloc((3 * square + 2 * n + x.length) * sizeof *x.a);
    x.b = x.a + square, x.c = x.b + square, x.values = x.c + square, x.work = x.values + 2 * n;
    x.integers = malloc(x.integer_length * sizeof *x.integers);
    double took = 0;
    for (int call = 0; call < count; call++) {
        fill_randomly(x.a, routine == POTRF || routine == POTRI ? n : 0);
        if (routine == GESV || routine == SYGVD || routine == GESDD || routine == GEEV) fill_randomly(x.b, n);
        if (routine == GESDD) fill(x.c, square, 0);
        double start = now();
        call_routine(routine, x);
        took += times[call] = now() - start;
    }
    free(x.a), free(x.integers);
    return took;
}

static enum Routine find_routine(const char *name) {
    enum Routine routine = 0;
    while (routine < ROUTINES && strcmp(name, ROUTINE_NAMES[routine])) routine++;
    return routine;
}

int main(int argc, char **argv) {
    for (int arg = 1, seconds; arg < argc; arg++) {
        const char *word = argv[arg], *suffix = strchr(word, '/');
        if (sscanf(word, "sleep:%d", &seconds) == 1) {
            clock_t before = clock();
            sleep(seconds);
            printf("%s\t%.4f\n", word, (double)(clock() - before) / CLOCKS_PER_SEC);
            continue;
        }
        char name[8];
        int threads = 1;
        enum Routine routine = ROUTINES;
        members = 1, beta = 0, count = 0, rewrite_period = suffix ? atoi(suffix + 1) : 0;
        if (sscanf(word, "%d:%d:%d:%d:%d:%lf", &threads, &count, &m, &n, &k, &beta) == 6) product = gemm;
        else if (sscanf(word, "gemv:%d:%d:%d", &count, &m, &k) == 3) product = gemv, n = 1;
        else if (sscanf(word, "batch:%d:%d:%d", &count, &members, &n) == 3) product = batch, m = k = n;
        else if (sscanf(word, "%7[a-z]:%d:%d", name, &count, &n) != 3 || (routine = find_routine(name)) == ROUTINES) count = 0;
        if (threads > MOST_THREADS || count < 1 || (suffix && rewrite_period < 1)) {
            fprintf(stderr, "calls: cannot read \"%s\"; calls.c lists the forms\n", word);
            return USAGE;
        }
        times = malloc(count * sizeof *times);
        double took = routine == ROUTINES ? time_products(threads) : time_routine(routine);
        qsort(times, count, sizeof *times, ascending);
        printf("%s\t%.4f\t%.6f\n", word, took, times[count / 2]);
        free(times);
    }
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (sscanf(line, "VmHWM: %d", &count) == 1) printf("peak\t%d\n", count);
}
