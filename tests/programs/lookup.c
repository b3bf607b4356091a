/* lookup SYMBOL [PLUGIN]: prints whether the program sees the symbol, before its first BLAS call. */
#include "product.h"

#include <dlfcn.h>

int main(int count, char **arguments) {
    CHECK(count < 3 || dlopen(arguments[2], RTLD_NOW));
    puts(dlsym(RTLD_DEFAULT, arguments[1]) ? "found" : "hidden");
#ifndef WITHOUT_BLAS
    /* Settings are read at the first call, not at load. */
    setenv("OFFBLAS_MODE", "always", 1);
    product(99);
#endif
}
