/* Runs programs that each work for argv[1] microseconds in a function named by NAME.
 *
 *   spawner MICROS COUNT PACE MODE PROGRAM...
 *
 * It starts COUNT of them in turn, PACE a second or as near as it can. In the MODE `reuse` all get one
 * pid, and in `together` none ends until all have begun. A program is this one with no arguments. */
#include "workload.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifndef NAME
#define NAME brief_work
#endif

FRAME void NAME(long long until) {
    while (clock_ns(CLOCK_PROCESS_CPUTIME_ID) < until) SPIN(10000);
}

static int be_child(void) {
    char byte;
    long long began = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    NAME(began + 1000 * atoll(getenv("MICROS")));
    dprintf(1, "work_ns %lld\n", clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began);
    return read(0, &byte, 1);
}

static pid_t start(char *program, pid_t wanted) {
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (long)&wanted, .set_tid_size = 1};
    pid_t pid = wanted ? syscall(SYS_clone3, &how, sizeof how) : vfork();
    if (pid == 0) _exit(execl(program, program, NULL));
    if (pid < 0) abort();
    return pid;
}

int main(int argc, char **argv) {
    if (argc == 1) return be_child();
    int count = atoi(argv[2]), pace = atoi(argv[3]), hold[2];
    int reuses = !strcmp(argv[4], "reuse"), is_together = !strcmp(argv[4], "together");
    pid_t pid = 0;
    setenv("MICROS", argv[1], 1);
    begin(argv);
    if (is_together && (pipe2(hold, O_CLOEXEC) || dup2(hold[0], 0))) abort();
    long long began = clock_ns(CLOCK_MONOTONIC);
    for (long long i = 0; i < count; i++) {
        long long early = began + i * 1000000000 / pace - clock_ns(CLOCK_MONOTONIC);
        if (early > 0) usleep(early / 1000);
        pid = start(argv[5 + i % (argc - 5)], reuses ? pid : 0);
        while (waitpid(-1, NULL, reuses ? 0 : WNOHANG) > 0) {}
    }
    if (is_together) close(hold[1]);
    while (wait(NULL) > 0) {}
    printf("wall_ns %lld\n", clock_ns(CLOCK_MONOTONIC) - began);

    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    started_ns -= (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1000000000LL +
                  (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000LL;
    return finish();
}
