/* Starts itself again and again, each time to work for 20 ms and print how long that took. */
#include "workload.h"

#include <sys/resource.h>
#include <sys/wait.h>

FRAME void brief_work(void) { burn(); KEEP_FRAME(); }

static long long children_ns(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
}

int main(int argc, char **argv) {
    if (argc == 1) {
        budget_ns = 20000000;
        started_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        brief_work();
        printf("brief_work_ns %lld\n", used_ns());
        return 0;
    }
    begin(argv);
    while (children_ns() < budget_ns) {
        if (fork() == 0) _exit(execl(argv[0], argv[0], NULL));
        wait(NULL);
    }
    started_ns -= children_ns();
    return finish();
}
