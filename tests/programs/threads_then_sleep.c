/* 16 products on 4 threads, and then 3 s of sleep. */
#include "product.h"

#include <pthread.h>

static void *multiply(void *unused) {
    for (int i = 0; i < 4; i++) product(900);
    return 0;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, multiply, 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    sleep(3);
}
