/* Three threads on one CPU take turns with a mutex, and also compete outside it. */
#include "stopwatch.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *names[] = {"left", "middle", "right"};
static long long born_ns[3];

FRAME void take_lock(void) { pthread_mutex_lock(&lock); KEEP_FRAME(); }

FRAME void *contend(void *index) {
    const char *name = names[(long)index];
    long long waited = 0;
    pthread_setname_np(pthread_self(), name);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < budget_ns / 3) {
        long long before = blocked_ns();
        take_lock();
        waited += blocked_ns() - before;
        work_for(6000000);
        pthread_mutex_unlock(&lock);
        work_for(2000000);
    }
    printf("%s_wait %lld\n", name, waited);
    print_thread(name, born_ns[(long)index]);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    begin(argv);
    for (long i = 0; i < 3; i++) {
        born_ns[i] = clock_ns(CLOCK_MONOTONIC);
        pthread_create(&threads[i], NULL, contend, (void *)i);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return finish();
}
