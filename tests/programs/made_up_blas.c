/* Libraries that cannot be installed here, reduced to the names by which they are known. Each macro is one. */
#include <dlfcn.h>
#include <stdint.h>

#if defined NVPL
static int threads = 7;
int nvpl_blas_get_version(void) { return 600; }
int nvpl_blas_get_max_threads(void) { return threads; }
void nvpl_blas_set_num_threads(int count) { threads = count; }
void dgemm_(void) {}
int isamax_(void) { return 2; }

#elif defined TRAMPOLINE
/* TRAMPOLINE is the path of the BLAS behind it. */
void *lbt_get_forward(const char *name, int bits, int convention) { return bits == 32 ? dlsym(dlopen(TRAMPOLINE, RTLD_NOW), name) : 0; }
void dgemm_(void) {}
int isamax_(void) { return 2; }

#elif defined WIDE_LAPACK
/* It has 64-bit integers and hides its BLAS. Its LU only fills in `ipiv` and `info`. */
void dgetrf_(const int64_t *m, const int64_t *n, double *a, const int64_t *lda, int64_t *ipiv, int64_t *info) {
    for (int64_t i = 0; i < *n; i++) ipiv[i] = i + 1;
    *info = 0;
}
void dgemm_(void) {}
#if defined BROKEN_ISAMAX
int64_t isamax_(void) { return 0; }
#elif defined ILAVER
void ilaver_(int64_t *major, int64_t *minor, int64_t *patch) { *major = 3, *minor = 12, *patch = 0; }
#endif
#endif
