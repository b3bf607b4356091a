/* A plug-in that handles a signal from its load on. */
#include <signal.h>

volatile sig_atomic_t hangups;

static void count(int signal) { hangups++; }

__attribute__((constructor)) static void at_load(void) { signal(SIGHUP, count); }
