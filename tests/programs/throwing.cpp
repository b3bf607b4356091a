// With -DLIBRARY, a dgemm in front of the reference BLAS that throws when alpha is 13, as an error handler
// within it might. Without, a program that catches that, and goes on.
#include <dlfcn.h>

#include <stdexcept>
#include <vector>

using Dgemm = void(const char *, const char *, int *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
extern "C" Dgemm dgemm_;

#ifdef LIBRARY
void dgemm_(const char *ta, const char *tb, int *m, int *n, int *k, double *alpha, double *a, int *lda, double *b, int *ldb, double *beta,
            double *c, int *ldc) {
    if (*alpha == 13) throw std::runtime_error("thrown by the BLAS");
    reinterpret_cast<Dgemm *>(dlsym(RTLD_NEXT, "dgemm_"))(ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
#else
int main() {
    int n = 200;
    std::vector<double> a(n * n, 1), c(n * n);
    const auto multiply = [&](double alpha) {
        double zero = 0;
        dgemm_("N", "N", &n, &n, &n, &alpha, a.data(), &n, a.data(), &n, &zero, c.data(), &n);
    };
    try {
        multiply(13);
    } catch (const std::runtime_error &) {
        multiply(2);
        return c[0] != 2 * n;
    }
    return 2;
}
#endif
