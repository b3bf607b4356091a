/* Prints the mode that offblas has. With an argument it tells offblas what the kernel tells a set-uid
   program, which a test without privileges cannot be. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>

static int is_set_uid;

unsigned long getauxval(unsigned long type) {
    return type == AT_SECURE && is_set_uid ? 1 : ((unsigned long (*)(unsigned long))dlsym(RTLD_NEXT, "getauxval"))(type);
}

int main(int count, char **arguments) {
    is_set_uid = count > 1;
    printf("%d\n", ((int (*)(void))dlsym(RTLD_DEFAULT, "offblas_get_mode"))());
}
