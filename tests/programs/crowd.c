/* argv[2] threads, all alive at once, share the work in ten turns with naps between. */
#include "stopwatch.h"

#define TURNS 10

static pthread_barrier_t gate;
static long long turn_ns;

FRAME void take_turn(void) {
    long long until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + turn_ns;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until) SPIN(10000);
}
FRAME void nap(void) { usleep(100000); KEEP_FRAME(); }

FRAME void *member(void *unused) {
    pthread_barrier_wait(&gate);
    for (int turn = 0; turn < TURNS; turn++) take_turn(), nap();
    return NULL;
}

int main(int argc, char **argv) {
    int count = atoi(argv[2]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&gate, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, member, NULL)) abort();
    begin(argv);
    turn_ns = budget_ns / count / TURNS;
    pthread_barrier_wait(&gate);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return finish();
}
