#include "control.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const names[] = {
    "countdown", "armed", "faults", "violations",
    /* The driver's starts, and the id of the process that made the last. */
    "starts", "process", "handles",
    /* Bytes now, but the most of one device for peak, and totals for the last three. */
    "held", "pinned", "registered", "peak", "uploaded", "direct_up", "direct_down",
    /* near_node counts the pinnings under a NUMA preference, and refusals the pages that were not registered. */
    "allocations", "pinnings", "near_node", "refusals",
    /* Kernels: all, those with several members, those of each device, and those in the pedantic mode. */
    "kernels", "batches", "device0", "device1", "device2", "device3", "device4", "device5", "device6", "device7",
    "pedantic_s", "pedantic_d", "pedantic_c", "pedantic_z", "pedantic_b", "pedantic_i",
    /* Products that were emulated, those that were then left to native doubles, and the most m n k of one kernel. */
    "emulated", "fell_back", "most_terms",
    /* The most handles with kernels queued at once. */
    "busy_handles",
    "solver_calls", "solver_getrf", "solver_getrs", "solver_potrf", "solver_geqrf", "solver_orgqr", "solver_ormqr",
    "solver_syevd", "solver_gesvd", "solver_gesvdp", "solver_geev", "solver_sytrf", "solver_hetrf",
};
enum { COUNT = sizeof names / sizeof *names };

/* The file is an array of these. */
struct Number {
    char name[24];
    long value;
};

static struct Number *numbers;

static struct Number *map(void) {
    const size_t bytes = COUNT * sizeof(struct Number);
    const int file = getenv("MOCK_LOG") ? open(getenv("MOCK_LOG"), O_RDWR | O_CREAT, 0666) : -1;
    const int is_sized = file >= 0 && ftruncate(file, bytes) == 0;
    struct Number *mapped = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (is_sized ? 0 : MAP_ANONYMOUS), is_sized ? file : -1, 0);
    for (int i = 0; i < COUNT; i++) strcpy(mapped[i].name, names[i]);
    if (file >= 0) close(file);
    return mapped;
}

void mock_use_log(const char *path) {
    setenv("MOCK_LOG", path, 1);
    numbers = map();
}

long *mock_number(const char *name) {
    if (!numbers) numbers = map();
    for (int i = 0; i < COUNT; i++)
        if (!strcmp(names[i], name)) return &numbers[i].value;
    fprintf(stderr, "mock: there is no number named %s\n", name);
    abort();
}

long mock_stat(const char *name) { return __atomic_load_n(mock_number(name), __ATOMIC_SEQ_CST); }

void mock_arm(long step, enum Fault fault) {
    *mock_number("armed") = fault;
    __atomic_store_n(mock_number("countdown"), step, __ATOMIC_SEQ_CST);
}

int mock_disarm(void) { return __atomic_exchange_n(mock_number("countdown"), 0, __ATOMIC_SEQ_CST) > 0; }

enum Fault mock_step(void) {
    if (mock_stat("countdown") <= 0 || __atomic_sub_fetch(mock_number("countdown"), 1, __ATOMIC_SEQ_CST) != 0) return NONE;
    const enum Fault fault = mock_stat("armed");
    __atomic_add_fetch(mock_number("faults"), 1, __ATOMIC_SEQ_CST);
    if (fault == KILL || fault == STOP) raise(fault == KILL ? SIGKILL : SIGSTOP);
    if (fault == CRASH) *(volatile int *)0 = 0;
    return fault;
}
