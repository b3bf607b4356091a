/* A whole program: each argument, "THREADS:COUNT:M:N:K:BETA", is COUNT dgemm calls in each of THREADS threads; "sleep:S" idles.
   Prints each argument's seconds, without the time to fill its matrices, and the first thread's median call.
   For "sleep:S" it prints the CPU seconds that the process used meanwhile. At the end it prints its peak KiB. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void dgemm_();
static int count, m, n, k;
static double one = 1, beta, *times, *first_matrices;

static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec * 1e-9; }

static int ascending(const void *x, const void *y) { return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y); }

static void *multiply(void *matrices) {
    double *a = matrices, *b = a + (size_t)m * k, *c = b + (size_t)k * n;
    for (int call = 0; call < count; call++) {
        double start = now();
        dgemm_("N", "N", &m, &n, &k, &one, a, &m, b, &k, &beta, c, &m);
        if (matrices == first_matrices) times[call] = now() - start;
    }
    return NULL;
}

int main(int argc, char **argv) {
    for (int arg = 1, threads, seconds; arg < argc; arg++) {
        if (sscanf(argv[arg], "sleep:%d", &seconds) == 1) {
            clock_t before = clock();
            sleep(seconds);
            printf("%s\t%.4f\n", argv[arg], (double)(clock() - before) / CLOCKS_PER_SEC);
            continue;
        }
        if (sscanf(argv[arg], "%d:%d:%d:%d:%d:%lf", &threads, &count, &m, &n, &k, &beta) != 6 || threads > 256 || count < 1) return 2;
        size_t each = (size_t)m * k + (size_t)k * n + (size_t)m * n;
        double *matrices = first_matrices = malloc(threads * each * sizeof *matrices);
        times = malloc(count * sizeof *times);
        for (size_t i = 0; i < threads * each; i++) matrices[i] = i % 7 * 0.125;
        pthread_t others[256];
        double start = now();
        for (int t = 1; t < threads; t++) pthread_create(&others[t], NULL, multiply, matrices + t * each);
        multiply(matrices);
        for (int t = 1; t < threads; t++) pthread_join(others[t], NULL);
        double took = now() - start;
        qsort(times, count, sizeof *times, ascending);
        printf("%s\t%.4f\t%.6f\n", argv[arg], took, times[count / 2]);
        free(matrices), free(times);
    }
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (sscanf(line, "VmHWM: %d", &count) == 1) printf("peak\t%d\n", count);
}
