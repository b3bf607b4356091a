/* What a program can see of its device process, and what becomes of that. The argument names the case. */
#define _GNU_SOURCE
#include "product.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static char **arguments;

static long stat_of(const char *name) {
    return ((long (*)(const char *))dlsym(dlopen(getenv("MOCK_CONTROL"), RTLD_NOW), "mock_stat"))(name);
}

static int entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

static volatile sig_atomic_t signals;
static void count_signal(int signal) { signals++; }

static int registrations;
int __cxa_atexit(void *handler, void *data, void *library) {
    return registrations++, ((int (*)(void *, void *, void *))dlsym(RTLD_NEXT, "__cxa_atexit"))(handler, data, library);
}
int on_exit(void (*handler)(int, void *), void *data) {
    return registrations++, ((int (*)(void *, void *))dlsym(RTLD_NEXT, "on_exit"))(handler, data);
}

/* Prints the files that an offloaded product has added to the program's mappings. */
static void traces(void) {
    char command[200];
    snprintf(command, sizeof command, "grep -o '/.*' /proc/%d/maps | sort -u >before", getpid());
    CHECK(system(command) == 0);
    const int descriptors = entries("/proc/self/fd"), handlers = registrations;
    signal(SIGCHLD, count_signal);
    product(99);
    usleep(50000);
    CHECK(entries("/proc/self/fd") == descriptors && registrations == handlers && signals == 0);
    CHECK(waitpid(-1, 0, WNOHANG) < 0 && errno == ECHILD);
    snprintf(command, sizeof command, "grep -o '/.*' /proc/%d/maps | sort -u | comm -13 before -", getpid());
    CHECK(system(command) == 0);
}

/* As the first process of a container does. */
static void adopting(void) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    signal(SIGCHLD, count_signal);
    product(99);
    CHECK(wait(0) < 0 && errno == ECHILD && setgid(getgid()) == 0);
    kill(stat_of("process"), SIGKILL), usleep(200000);
    CHECK(signals == 0 && kill(stat_of("process"), 0) < 0);
}

/* As a daemon does. A pipe that the program has closed must be closed. */
static void closing(void) {
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    product(99);
    CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
    for (int file = 3; file < 1000; file++) close(file);
    product(600);
}

static void terminal(void) {
    signal(SIGINT, count_signal), signal(SIGQUIT, count_signal), signal(SIGHUP, count_signal), signal(SIGTERM, count_signal);
    product(99);
    kill(0, SIGINT), kill(0, SIGQUIT), kill(0, SIGHUP), kill(0, SIGTERM);
    /* A batch system's warning goes to every process. */
    kill(stat_of("process"), SIGUSR1), usleep(50000);
    product(99);
}

static void killed(void) { product(99), raise(SIGKILL); }
static void killed_while_it_is_stopped(void) { product(99), kill(stat_of("process"), SIGSTOP), raise(SIGKILL); }
static void replaced(void) { product(99), execlp("sleep", "sleep", "600", (char *)0); }
static void outlived_by_a_child(void) {
    product(99);
    if (fork() == 0) pause();
}

static void killed_again_and_again(void) {
    for (int round = 0; round < 10; round++) {
        const long starts = stat_of("starts");
        product(99);
        if (stat_of("starts") > starts) kill(stat_of("process"), SIGKILL), usleep(100000);
    }
}

static void moved(void) { CHECK(chdir("/") == 0), product(99); }
static void upgraded(void) { CHECK(unsetenv("LD_PRELOAD") == 0 && system(getenv("UPGRADE")) == 0), product(99); }

/* A pool whose workers all multiply, and live until all have. Prints how many of them offloaded. */
static void pool(void) {
    int done[2], leave[2], offloaded = 0, status;
    const int workers = atoi(arguments[2]);
    char byte;
    CHECK(pipe(done) == 0 && pipe(leave) == 0);
    product(99);
    for (int worker = 0; worker < workers; worker++) {
        if (fork() == 0) {
            long counters[3];
            close(leave[1]), product(99);
            ((int (*)(const char *, long *))dlsym(RTLD_DEFAULT, "offblas_get_counters"))(0, counters);
            _exit(write(done[1], "", 1) == 1 && read(leave[0], &byte, 1) == 0 ? counters[1] : 99);
        }
    }
    for (int worker = 0; worker < workers; worker++) CHECK(read(done[0], &byte, 1) == 1);
    close(leave[1]);
    while (wait(&status) > 0) offloaded += WEXITSTATUS(status);
    printf("%d\n", offloaded);
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(traces), CASE(adopting), CASE(closing), CASE(terminal), CASE(killed), CASE(killed_while_it_is_stopped), CASE(replaced),
    CASE(outlived_by_a_child), CASE(killed_again_and_again), CASE(moved), CASE(upgraded), CASE(pool),
};

int main(int count, char **words) {
    size_t index = 0;
    arguments = words;
    while (strcmp(cases[index].name, words[1])) CHECK(++index < sizeof cases / sizeof *cases);
    cases[index].run();
}
