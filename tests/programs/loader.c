/* A program with no BLAS. It opens each argument with RTLD_LOCAL and runs it; "-" closes the last
 * one, "=" prints whether that is still loaded, and "?" prints what its error handler hears of a bad call. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *library = 0;
    const char *last = 0;
    for (int i = 1; i < count; i++) {
        if (arguments[i][0] == '-') {
            dlclose(library);
        } else if (arguments[i][0] == '=') {
            void *again = dlopen(last, RTLD_NOW | RTLD_NOLOAD);
            puts(again ? "loaded" : "gone");
            if (again) dlclose(again);
        } else if (arguments[i][0] == '?') {
            printf("%.5s\n", ((const char *(*)(void))dlsym(library, "provoke"))());
        } else if (!(library = dlopen(last = arguments[i], RTLD_NOW | RTLD_LOCAL))) {
            return puts(dlerror()), 1;
        } else if (dlsym(library, "run")) {
            void (*run)(long) = dlsym(library, "run");
            run(3), run(150);
        }
    }
}
