/* Products, and then an end that runs no exit handler: "endings ORDER COUNT HOW [WORKERS]".
   HOW is _exit, exec, or a signal's number. With WORKERS, so many forked children do that, and the parent exits. */
#include "product.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static void work(long order, long count, const char *how) {
    for (long i = 0; i < count; i++) product(order), product(2);
    if (strcmp(how, "_exit") == 0) _exit(0);
    if (strcmp(how, "exec") == 0) execlp("true", "true", (char *)0);
    raise(atoi(how));
    CHECK(!"the signal ends the process");
}

int main(int count, char **arguments) {
    const long order = atol(arguments[1]), products = atol(arguments[2]);
    if (count == 4) work(order, products, arguments[3]);
    product(2), product(2);
    for (int worker = 0; worker < atoi(arguments[4]); worker++)
        if (fork() == 0) work(order, products, arguments[3]);
    product(2);
    while (wait(0) > 0) continue;
}
