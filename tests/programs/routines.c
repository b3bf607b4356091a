/* The contract of a routine, step by step. NAME(dsyevd) is the spelling under test, and INT its integer. */
#include "product.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#ifndef NAME
#define NAME(routine) routine##_
#endif
void NAME(dsyevd)(), NAME(dsyevr)(), NAME(dgesdd)(), NAME(dgesv)(), NAME(dpotri)(), NAME(dpotrf)(), NAME(dpstrf)();

enum { N = 70, LD = N + 3, ROOM = 40 * N * N, SENTINEL = -77 };
static int errors;
void xerbla_(void) { errors++; }

typedef struct {
    double a[N][LD], z[N][LD], y[N][LD], w[N + 1], work[ROOM];
    INT iwork[20 * N], list[2 * N + 1], info[2];
} Arrays;
static INT n = N, ld = LD, room = ROOM, iroom = 20 * N, one = 1, query = -1;

static double element(int i, int j) { return 1.0 / (1 + abs(i - j)) + (i == j) * (3 + i); }

/* A symmetric matrix. With `lower`, its other triangle is NaN. All else is the sentinel. */
static Arrays *fresh(int lower) {
    Arrays *x = malloc(sizeof *x);
    for (double *at = &x->a[0][0]; at < x->work + ROOM; at++) *at = SENTINEL;
    for (int i = 0; i <= 2 * N; i++) x->list[i] = SENTINEL;
    x->info[0] = x->info[1] = SENTINEL;
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++) x->a[j][i] = lower && i < j ? NAN : element(i, j);
    return x;
}

static void finish(Arrays *x) {
    CHECK(x->info[0] == 0 && x->info[1] == SENTINEL && x->w[N] == SENTINEL && x->list[2 * N] == SENTINEL);
    for (int j = 0; j < N; j++)
        for (int i = N; i < LD; i++) CHECK(x->a[j][i] == SENTINEL && x->z[j][i] == SENTINEL && x->y[j][i] == SENTINEL);
    free(x);
}

static void check_pair(double value, double *vector) {
    double length = 0;
    for (int i = 0; i < N; i++) {
        double sum = -value * vector[i];
        for (int j = 0; j < N; j++) sum += element(i, j) * vector[j];
        CHECK(fabs(sum) < 1e-11);
        length += vector[i] * vector[i];
    }
    CHECK(fabs(length - 1) < 1e-12);
}

static void *eigh(void *unused) {
    Arrays *x = fresh(1);
    NAME(dsyevd)("v", "l", &n, x->a, &ld, x->w, x->work, &room, x->iwork, &iroom, x->info, 1L, 1L);
    for (int j = 0; j < N; j++) check_pair(x->w[j], x->a[j]);
    CHECK(x->work[0] >= 1 + 6 * N + 2 * N * N && x->iwork[0] >= 3 + 5 * N);
    return finish(x), unused;
}

static void values(void) {
    Arrays *x = fresh(1);
    NAME(dsyevd)("N", "L", &n, x->a, &ld, x->w, x->work, &room, x->iwork, &iroom, x->info, 1L, 1L);
    CHECK(x->w[0] > 3 && x->w[N - 1] > N && isnan(x->a[N - 1][0]) && isnan(x->a[1][0]));
    finish(x);
}

/* The ends of the other kind of range are not there to be read. */
static void subset(void) {
    Arrays *x = fresh(1);
    INT first = 4, last = 6, found;
    double tolerance = 0;
    NAME(dsyevr)("V", "I", "L", &n, x->a, &ld, NULL, NULL, &first, &last, &tolerance, &found, x->w, x->z, &ld, x->list, x->work, &room,
                 x->iwork, &iroom, x->info, 1L, 1L, 1L);
    CHECK(found == 3 && x->z[3][0] == SENTINEL && isnan(x->a[N - 1][0]) && fabs(x->w[0] - 7) < 1);
    for (int j = 0; j < found; j++) check_pair(x->w[j], x->z[j]);
    finish(x);
}

static void svd(void) {
    Arrays *x = fresh(0);
    NAME(dgesdd)("A", &n, &n, x->a, &ld, x->w, x->z, &ld, x->y, &ld, x->work, &room, x->iwork, x->info, 1L);
    for (int j = 0; j < N; j++) check_pair(x->w[j], x->z[j]), CHECK(fabs(x->z[j][5] - x->y[5][j]) < 1e-11);
    finish(x);
}

static void solve(void) {
    Arrays *x = fresh(0);
    for (int i = 0; i < N; i++) x->z[0][i] = element(i, 9);
    NAME(dgesv)(&n, &one, x->a, &ld, x->list, x->z, &ld, x->info);
    for (int i = 0; i < N; i++) CHECK(fabs(x->z[0][i] - (i == 9)) < 1e-13 && x->list[i] == i + 1);
    CHECK(x->list[N] == SENTINEL && x->z[1][0] == SENTINEL);
    finish(x);
}

static void invert(void) {
    Arrays *x = fresh(1);
    NAME(dpotrf)("L", &n, x->a, &ld, x->info, 1L), NAME(dpotri)("L", &n, x->a, &ld, x->info, 1L);
    double sum = 0;
    for (int i = 0; i < N; i++) sum += x->a[0][i] * element(i, 0);
    CHECK(fabs(sum - 1) < 1e-13 && isnan(x->a[N - 1][0]) && isnan(x->a[1][0]));
    finish(x);
}

/* The device scribbles on a matrix that is not definite, and the CPU must get it as it came. */
static void indefinite(void) {
    Arrays *x = fresh(1);
    x->a[40][40] = -1;
    NAME(dpotrf)("L", &n, x->a, &ld, x->info, 1L);
    CHECK(x->info[0] == 41 && fabs(x->a[0][0] - 2) < 1e-15 && fabs(x->a[0][1] - 0.25) < 1e-15);
}

static void workspace(void) {
    Arrays *x = fresh(1);
    NAME(dsyevd)("V", "L", &n, x->a, &ld, x->w, x->work, &query, x->iwork, &query, x->info, 1L, 1L);
    CHECK(x->info[0] == 0 && x->work[0] >= 2 * N * N && x->w[0] == SENTINEL);
    NAME(dsyevd)("V", "L", &n, x->a, &ld, x->w, x->work, &n, x->iwork, &iroom, x->info, 1L, 1L);
    CHECK(x->info[0] == -8 && errors == 1 && x->w[0] == SENTINEL);
}

static void unrouted(void) {
    Arrays *x = fresh(1);
    INT rank;
    double default_tolerance = -1;
    NAME(dpstrf)("L", &n, x->a, &ld, x->list, &rank, &default_tolerance, x->work, x->info, 1L);
    CHECK(rank == N && x->list[0] == N && x->a[0][0] == sqrt(element(N - 1, N - 1)));
    finish(x);
}

static void threads(void) {
    pthread_t others[6];
    for (int round = 0; round < 5; round++) {
        for (int t = 0; t < 6; t++) pthread_create(&others[t], NULL, eigh, NULL);
        for (int t = 0; t < 6; t++) pthread_join(others[t], NULL);
    }
}

int main(int argc, char **argv) {
    for (int arg = 1, fault; arg < argc; arg++) {
        long step;
#define STEP(name) else if (!strcmp(argv[arg], #name)) name()
        if (sscanf(argv[arg], "arm:%ld:%d", &step, &fault) == 2)
            ((void (*)(long, int))dlsym(dlopen(getenv("MOCK_CONTROL"), RTLD_NOW), "mock_arm"))(step, fault);
        else if (!strcmp(argv[arg], "eigh")) eigh(NULL);
        STEP(values); STEP(subset); STEP(svd); STEP(solve); STEP(invert); STEP(indefinite); STEP(workspace); STEP(unrouted); STEP(threads);
        else return 2;
    }
}
