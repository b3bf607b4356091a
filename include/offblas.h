/* offblas: control, counters, and the products that standard BLAS headers lack.
 *
 * The BLAS routines themselves are declared by your usual <cblas.h>.
 * Every function here may be called from any thread. */
#ifndef OFFBLAS_H
#define OFFBLAS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
const char *offblas_version(void);

enum offblas_mode { OFFBLAS_NEVER = 0, OFFBLAS_ALWAYS = 1, OFFBLAS_THRESHOLD = 2, OFFBLAS_AUTO = 3 };

/* The mode, which begins as OFFBLAS_MODE says. Setting gives 0, or -1 for a value that is no mode. */
int offblas_get_mode(void);
int offblas_set_mode(int mode);

/* For a program that has opened this library by dlopen, after its BLAS. Enabling sets the mode, and sends here the
 * calls of every loaded library, and of each that is later opened by a path. Disabling undoes that, and sets the
 * mode to never. Under a preload they only set the mode. Each gives 0, or -1 for a value that is no mode. */
int offblas_enable(int mode);
int offblas_disable(void);
int offblas_is_enabled(void);

/* The report until now, as JSON, and its summary, as a table. Give either back to offblas_free.
 * Times and reasons are collected under OFFBLAS_REPORT or "offblas run", and else from the first offblas_enable. */
char *offblas_report(void);
char *offblas_summary(void);
void offblas_free(char *text);

/* The output's rows times columns from which a level-3 routine, such as "dgemm", is offloaded in
 * threshold mode. A routine without a threshold of its own has that of its type's gemm.
 * For a batch, such as "dgemm_batch", it is held against all of its outputs together.
 * Getting gives -1 if none applies. A negative threshold unsets it. Setting gives 0, or -1 for
 * an unknown routine. */
int64_t offblas_get_threshold(const char *routine);
int offblas_set_threshold(const char *routine, int64_t threshold);

/* Calls so far in this process, by where they ran. */
typedef struct offblas_counters {
    uint64_t host;      /* on the CPU */
    uint64_t device;    /* on a device */
    uint64_t recovered; /* finished by the CPU after a device fault */
} offblas_counters;

/* The counters of one routine, or with NULL of all. Gives 0, or -1 for an unknown routine. */
int offblas_get_counters(const char *routine, offblas_counters *counters);

/* CBLAS's numbers, for programs without <cblas.h>. */
enum { OFFBLAS_ROW_MAJOR = 101, OFFBLAS_COL_MAJOR = 102, OFFBLAS_NO_TRANS = 111, OFFBLAS_TRANS = 112 };

/* C = alpha op(A) op(B) + beta C, exactly; sums that overflow wrap around modulo 2^32.
 * The arguments are those of cblas_sgemm. Only alpha = 1, beta = 0 and k < 131072 can be offloaded. */
void offblas_i8gemm(int layout, int transa, int transb, int m, int n, int k, int32_t alpha, const int8_t *a, int lda,
                    const int8_t *b, int ldb, int32_t beta, int32_t *c, int ldc);

#ifdef __cplusplus
}
#endif

#endif
