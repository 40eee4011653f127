/* Three named threads share the budget 60/30/10, and each prints the CPU time that it used. */
#include "workload.h"

#include <pthread.h>

static inline __attribute__((always_inline)) void *take(const char *name, int percent) {
    pthread_setname_np(pthread_self(), name);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < budget_ns * percent / 100) SPIN(1000000);
    printf("%s %lld\n", name, clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return NULL;
}

FRAME void *sixty(void *unused) { return take("sixty", 60); }
FRAME void *thirty(void *unused) { return take("thirty", 30); }
FRAME void *ten(void *unused) { return take("ten", 10); }

int main(int argc, char **argv) {
    void *(*work[])(void *) = {sixty, thirty, ten};
    pthread_t threads[3];
    begin(argv);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work[i], NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return finish();
}
