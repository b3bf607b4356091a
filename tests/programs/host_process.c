/* What a program does with its signals, children and threads while a device starts. The argument names the case. */
#define _GNU_SOURCE
#include "product.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

static atomic_int multiplied;

static void *multiply(void *unused) {
    product(99);
    multiplied = 1;
    return 0;
}

/* Returns once the library has started its first thread, on behalf of ours. */
static pthread_t begin_the_first_product(void) {
    pthread_t thread;
    struct stat tasks;
    CHECK(pthread_create(&thread, 0, multiply, 0) == 0);
    while (!multiplied && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink < 2 + 3) usleep(100);
    return thread;
}

static volatile sig_atomic_t firsts, seconds;
static void first(int signal) { firsts++; }
static void second(int signal) { seconds++; }

static void signals(void) {
    signal(SIGUSR1, first);
    pthread_t thread = begin_the_first_product();
    signal(SIGTERM, second);
    /* Its constructor sets the handler of SIGHUP. */
    volatile sig_atomic_t *hangups = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "hangups");
    for (int round = 1, is_last = 0; !is_last; round++, usleep(100)) {
        is_last = multiplied;
        raise(SIGUSR1), raise(SIGTERM), raise(SIGHUP);
        CHECK(firsts == round && seconds == round && *hangups == round);
    }
    pthread_join(thread, 0);
}

static void kill_the_hung(int signal) { dprintf(1, "a child hangs\n"), kill(0, SIGKILL); }

/* Children leave by `_exit` or `exit`. There are 200, or as many as the first product takes. */
static void fork_children(void (*leave)(int)) {
    pthread_t thread = begin_the_first_product();
    signal(SIGALRM, kill_the_hung);
    for (int child = 0, status; child < 200 || (!multiplied && child < 2000); child++) {
        const pid_t id = fork();
        if (id == 0) leave(5);
        alarm(60);
        CHECK(waitpid(id, &status, 0) == id && WIFEXITED(status) && WEXITSTATUS(status) == 5);
        alarm(0);
    }
    pthread_join(thread, 0);
}
static void fork_and_vanish(void) { fork_children(_exit); }
static void fork_and_exit(void) { fork_children(exit); }

static void say_goodbye(void) { product(99), puts("exit handler"); }
static void be_terminated(void) { kill(getpid(), SIGTERM), pause(); }

static pthread_t main_thread;
static void *outlive_main(void *unused) {
    pthread_join(main_thread, 0);
    product(99);
    usleep(300000);
    product(99), puts("last thread");
    return 0;
}

static void leave_to_a_thread(void) {
    pthread_t thread;
    main_thread = pthread_self();
    atexit(say_goodbye);
    pthread_create(&thread, 0, outlive_main, 0);
    pthread_exit(0);
}
static void main_ends_last(void) { atexit(say_goodbye), product(99), pthread_exit(0); }
static void main_ends_early(void) { product(99), leave_to_a_thread(); }
static void main_ends_before_the_start(void) { leave_to_a_thread(); }
static void terminated_at_the_end(void) { atexit(be_terminated), product(99), pthread_exit(0); }

/* Prints the main thread's number of cores, then that of each thread of the library. */
static void cores(void) {
    cpu_set_t set;
    product(600);
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0);
    printf("%d\n", CPU_COUNT(&set));
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (file && fgets(name, sizeof name, file) && !strncmp(name, "offblas-", 8) && sched_getaffinity(atoi(task->d_name), sizeof set, &set) == 0)
            printf("%d\n", CPU_COUNT(&set));
    }
}

static void cores_after_narrowing(void) {
    cpu_set_t set = {0};
    CPU_SET(sched_getcpu(), &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
    cores();
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(signals), CASE(fork_and_vanish), CASE(fork_and_exit), CASE(main_ends_last), CASE(main_ends_early),
    CASE(main_ends_before_the_start), CASE(terminated_at_the_end), CASE(cores), CASE(cores_after_narrowing),
};

int main(int count, char **arguments) {
    size_t index = 0;
    while (strcmp(cases[index].name, arguments[1])) CHECK(++index < sizeof cases / sizeof *cases);
    cases[index].run();
}
