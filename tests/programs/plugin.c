/* A plug-in on a BLAS of its own. It may also multiply while it is loaded and unloaded. */
#include "product.h"

static const char *last_error = "";

void run(long n) { product(n); }

/* Gives the name of the routine that this plug-in's own BLAS complained of. */
void xerbla_(const char *name) { last_error = name; }
const char *provoke(void) {
    INT bad = -1;
    double zero = 0;
    dgemm_("N", "N", &bad, &bad, &bad, &zero, &zero, &bad, &zero, &bad, &zero, &zero, &bad, 1L, 1L);
    return last_error;
}

__attribute__((constructor, destructor)) static void on_load(void) {
    if (getenv("MULTIPLY_ON_LOAD")) product(300);
}
