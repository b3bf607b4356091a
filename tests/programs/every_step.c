/* every_step WORK...: stops, kills and crashes the device process at each step of a product, or of a solve, each time in
 * a child of its own. Every result must be right, and no process may be left. Prints how often it did so. */
#define _GNU_SOURCE
#include "../mocks/control.h"
#include "product.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void dgesv_();

enum { BEYOND_THE_LAST = 7 };

static void multiply(void) { product_of(96, 48, 48); }

static void solve(void) {
    enum { N = 40 };
    int n = N, one = 1, pivots[N], info;
    double a[N][N], b[N] = {0};
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++) a[j][i] = (i == j) * N + sin(i * N + j), b[i] += a[j][i] * j;
    dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
    for (int j = 0; j < N; j++) CHECK(info == 0 && fabs(b[j] - j) < 1e-11);
}

static void expect(const char *routine, long offloaded, long recovered) {
    long counters[3];
    ((int (*)(const char *, long *))dlsym(RTLD_DEFAULT, "offblas_get_counters"))(routine, counters);
    CHECK(counters[1] == offloaded && counters[2] == recovered);
}

static void in_child(void (*work)(void), long step, enum Fault fault) {
    /* Each is a job of its own, with its own place on the device. */
    setpgid(0, 0);
    work();
    mock_arm(step, fault);
    work();
    /* The device process takes a call's last steps after it has returned. None may fail once this child says none did. */
    if (mock_disarm()) _exit(BEYOND_THE_LAST);
    if (step == 1 && fault != CRASH) work(), expect(work == solve ? "dgesv" : "dgemm", 2, 1);
    _exit(0);
}

static int is_good(int status) { return WIFEXITED(status) && WEXITSTATUS(status) == 0; }

static pid_t waiting[1000];
static int waiting_count;

/* Says whether there is such a step. A child whose device process has stopped is left to wait for its time limit. */
static int fail_step(const char *name, long step, enum Fault fault) {
    char log[99];
    snprintf(log, sizeof log, "%s-%ld-%d.log", name, step, fault);
    mock_use_log(log);
    const pid_t child = fork();
    if (child == 0) in_child(strcmp(name, "solve") ? multiply : solve, step, fault);
    int status;
    for (; waitpid(child, &status, WNOHANG) == 0; usleep(1000))
        if (fault == STOP && mock_stat("faults")) return waiting[waiting_count++] = child, 1;
    CHECK(mock_stat("violations") == 0 && (is_good(status) || status == BEYOND_THE_LAST << 8));
    return is_good(status);
}

int main(int count, char **arguments) {
    const enum Fault faults[] = {STOP, KILL, CRASH};
    long failed = 0;
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    for (int fault = 0; fault < 3; fault++) {
        for (int work = 1; work < count; work++) {
            long step = 1;
            while (fail_step(arguments[work], step, faults[fault])) step++, failed++;
            CHECK(step > 6);
        }
    }
    for (int i = 0, status; i < waiting_count; i++) CHECK(waitpid(waiting[i], &status, 0) > 0 && is_good(status));
    /* Every device process has been adopted by this one. */
    alarm(30);
    while (wait(0) > 0) {}
    CHECK(errno == ECHILD);
    printf("%ld\n", failed);
}
