/* A server that is mostly idle. Its loop waits for work, four spare threads never have any, and
 * each request naps in the middle, in `ask_backend`. With an argument it hangs on a lock at once. */
#include "workload.h"

#include <poll.h>
#include <pthread.h>

static pthread_mutex_t books = PTHREAD_MUTEX_INITIALIZER;
static int never[2];

FRAME static void *spare(void *unused) {
    read(never[0], &unused, 1);
    return unused;
}

FRAME static void ask_backend(void) {
    usleep(5000);
    KEEP_FRAME();
}

FRAME static void handle(void) {
    for (long long end = used_ns() + 5000000; used_ns() < end;) SPIN(100000);
    ask_backend();
    KEEP_FRAME();
}

FRAME static void next_request(void) {
    poll(&(struct pollfd){never[0], POLLIN, 0}, 1, 30);
    KEEP_FRAME();
}

FRAME static void lock_twice(void) {
    pthread_mutex_lock(&books);
    puts("ready");
    fflush(stdout);
    pthread_mutex_lock(&books);
    KEEP_FRAME();
}

/* A lock of the program's own making, which the kernel sees as a poll like any other. */
FRAME static void ledger_lock(void) {
    poll(&(struct pollfd){never[0], POLLIN, 0}, 1, 40);
    KEEP_FRAME();
}

int main(int count, char **argv) {
    pthread_t thread;
    pipe(never);
    for (int spares = 0; spares < 4; spares++) pthread_create(&thread, 0, spare, argv);
    if (count > 1) lock_twice();
    ledger_lock();
    for (int requests = 0; requests < 20; requests++) next_request(), handle();
}
