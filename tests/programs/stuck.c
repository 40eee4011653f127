/* Threads in every state that `rprof stacks` tells apart. argv[2] is the size of an idle pool.
 * The tests find lines by the comments that end them. */
#include "stopwatch.h"
#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define RING 3

static pthread_mutex_t ring[RING], orphaned, by_main, robust, *shared;
static pthread_barrier_t all_hold_one;
static sem_t never;
static int silent_pipe[2];
/* Laid out as a mutex that the main thread holds, and nothing of the kind. */
static unsigned lookalike[10] = {2, 0, 0, 1};

FRAME void take(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex); /* takes */
    KEEP_FRAME();
}
FRAME void *waiter(void *mutex) { take(mutex); KEEP_FRAME(); return NULL; }
FRAME void *in_ring(void *place) {
    pthread_mutex_lock(&ring[(long)place]);
    pthread_barrier_wait(&all_hold_one);
    return waiter(&ring[((long)place + 1) % RING]);
}
FRAME void *impostor(void *unused) {
    for (;;) syscall(SYS_futex, lookalike, FUTEX_WAIT_PRIVATE, 2, NULL);
}
FRAME void *reader(void *unused) {
    for (char byte;;) if (read(silent_pipe[0], &byte, 1)) abort(); /* reads */
}
FRAME void *idle(void *unused) { for (;;) sem_wait(&never); }
FRAME void *napper(void *unused) { for (;;) usleep(20); }
FRAME void spin(void) { for (;;) SPIN(1000000); }
FRAME void *spinner(void *unused) {
    /* All on one CPU, so that no more than one of them is running. */
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; CPU_COUNT(&one) == 0; cpu++) if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    spin();
    KEEP_FRAME();
    return NULL;
}

static pthread_t start(const char *name, void *(*body)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    if (pthread_create(&thread, &small, body, argument)) abort();
    pthread_setname_np(thread, name);
    return thread;
}

static void hold(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    set(&kind, value);
    pthread_mutex_init(mutex, &kind);
    pthread_mutex_lock(mutex);
}

int main(int argc, char **argv) {
    const char *names[RING] = {"ring0", "ring1", "ring2"};
    pthread_barrier_init(&all_hold_one, NULL, RING + 1);
    sem_init(&never, 0, 0);
    if (pipe(silent_pipe)) abort();
    for (long place = 0; place < RING; place++) start(names[place], in_ring, (void *)place);
    pthread_barrier_wait(&all_hold_one);
    start("behind_ring", waiter, &ring[0]);

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    hold(&by_main, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    hold(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    hold(shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    pthread_join(start("leaver", waiter, &orphaned), NULL);
    start("on_main", waiter, &by_main);
    start("on_robust", waiter, &robust);
    start("on_shared", waiter, shared);
    start("on_orphan", waiter, &orphaned);
    lookalike[2] = gettid();
    start("impostor", impostor, NULL);

    start("reader", reader, NULL);
    start("napper", napper, NULL);
    for (int count = atoi(argv[2]); count > 0; count--) start("idle", idle, NULL);
    for (int count = 0; count < 4; count++) start("spinner", spinner, NULL);
    begin(argv);
    return finish();
}
