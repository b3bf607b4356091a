/* Preloaded, this does what `ulimit -u` does to any user but root: after THREADS_ALLOWED threads, no more start. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    static atomic_int started;
    if (started++ >= atoi(getenv("THREADS_ALLOWED"))) return EAGAIN;
    return ((__typeof__(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, run, argument);
}
