/* 10 ms of work and 30 ms of sleep in turn, for argv[1] milliseconds. */
#include "stopwatch.h"

FRAME void work(void) { work_for(10000000); }
FRAME void nap(void) { usleep(30000); KEEP_FRAME(); }

int main(int argc, char **argv) {
    begin(argv);
    for (long long turn = 0; turn < budget_ns / 40000000; turn++) {
        work();
        nap();
    }
    printf("turns %lld\n", budget_ns / 40000000);
    return finish();
}
