/* count_signal NUMBER: makes the file "ready", and then prints how often that signal comes. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, atoi(arguments[1])), sigprocmask(SIG_BLOCK, &set, 0);
    fclose(fopen("ready", "w"));
    int deliveries = 0;
    while (sigtimedwait(&set, 0, &(struct timespec){deliveries ? 0 : 60, 200000000}) > 0) deliveries++;
    printf("%d\n", deliveries);
}
