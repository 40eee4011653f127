/* For argv[1] milliseconds, works for 8 ms and naps for 2. It measures its waits for a CPU: in
 * all, inside each of the two, and the longest that interrupted its work. */
#include "stopwatch.h"

static long long longest_gap_ns;

FRAME void compute(void) {
    long long until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 8000000, last = clock_ns(CLOCK_MONOTONIC);
    for (int is_done = 0; !is_done;) {
        SPIN(20000);
        is_done = clock_ns(CLOCK_THREAD_CPUTIME_ID) >= until;
        long long now = clock_ns(CLOCK_MONOTONIC);
        if (now - last > longest_gap_ns) longest_gap_ns = now - last;
        last = now;
    }
}

FRAME void nap(void) { usleep(2000); KEEP_FRAME(); }

FRAME void *run(void *born_ns) {
    long long in_compute = 0, in_nap = 0;
    pthread_setname_np(pthread_self(), "worker");
    while (clock_ns(CLOCK_MONOTONIC) < *(long long *)born_ns + budget_ns) {
        long long before = runnable_ns();
        compute();
        long long between = runnable_ns();
        nap();
        in_compute += between - before;
        in_nap += runnable_ns() - between;
    }
    printf("in_compute %lld\nin_nap %lld\nlongest_gap %lld\n", in_compute, in_nap, longest_gap_ns);
    print_thread("worker", *(long long *)born_ns);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t worker;
    begin(argv);
    long long born_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_create(&worker, NULL, run, &born_ns);
    pthread_join(worker, NULL);
    return finish();
}
