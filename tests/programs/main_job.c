/* On every MPI rank: a product, dsyevd and dgesdd of one matrix, whose order is the first argument.

   Rank 0 alone first does such work as often as the second argument says, as a root often does. Each rank then gives
   its own rows of the eigenvectors, which fit together only if all ranks chose the same signs. Each prints a digest
   of all its bits. */
#include "product.h"

#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <string.h>

void dsyevd_(), dgesdd_();

static int n;
static double *a, *gram, *vectors, *values, *copy, *u, *vt, *work;
static int *integers, work_length, integer_count;

static double *matrix(void) { return calloc((size_t)n * n, sizeof(double)); }

static uint64_t digest(uint64_t sum, const double *elements, size_t count) {
    for (const unsigned char *byte = (const void *)elements; byte < (const unsigned char *)(elements + count); byte++) sum = (sum ^ *byte) * 1099511628211u;
    return sum;
}

static void diagonalise(void) {
    const double one = 1, zero = 0;
    int info;
    dgemm_("T", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, gram, &n, 1L, 1L);
    memcpy(vectors, gram, sizeof(double) * n * n);
    dsyevd_("V", "L", &n, vectors, &n, values, work, &work_length, integers, &integer_count, &info, 1L, 1L);
    CHECK(info == 0);
}

int main(int argc, char **argv) {
    int rank, ranks, info;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    n = atoi(argv[1]), work_length = 4 * n * n + 200 * n, integer_count = 8 * n;
    const size_t count = (size_t)n * n;
    a = matrix(), gram = matrix(), vectors = matrix(), values = matrix(), copy = matrix(), u = matrix(), vt = matrix();
    work = calloc(work_length, sizeof *work), integers = calloc(integer_count, sizeof *integers);
    for (size_t i = 0; i < count; i++) a[i] = copy[i] = drand48() - 0.5;

    for (int pass = 0; rank == 0 && pass < atoi(argv[2]); pass++) diagonalise();
    diagonalise();
    uint64_t sum = digest(digest(0, gram, count), vectors, count);
    for (size_t i = 0; i < count; i++) vectors[i] *= i % n % ranks == (size_t)rank;
    MPI_Allreduce(MPI_IN_PLACE, vectors, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int col = 0; col < n; col += 1 + n / 50)
        for (int row = 0; row < n; row++) {
            double residual = -values[col] * vectors[row + (size_t)col * n];
            for (int k = 0; k < n; k++) residual += gram[k + (size_t)row * n] * vectors[k + (size_t)col * n];
            CHECK(fabs(residual) < 1e-9);
        }

    dgesdd_("S", &n, &n, copy, &n, values, u, &n, vt, &n, work, &work_length, integers, &info, 1L);
    CHECK(info == 0);
    printf("%016lx\n", digest(digest(digest(sum, values, n), u, count), vt, count));
    MPI_Finalize();
}
