/* A plug-in whose constructor waits for other threads' first calls. It holds the loader's lock meanwhile. */
#include "product.h"

#include <omp.h>

__attribute__((constructor)) static void tables(void) {
#pragma omp parallel num_threads(3)
    if (omp_get_thread_num() > 0) product(2), product(500);
}
