/* For `rprof top`. The thread `cook` spends three quarters of its time in chop and a quarter in stir,
 * and `waiter` waits on a pipe for each dish. The waiter's name would clear a terminal. */
#include "stopwatch.h"

static int dishes[2];

FRAME void chop(void) { SPIN(3000000); }
FRAME void stir(void) { SPIN(1000000); }
FRAME void make_dish(void) { chop(); stir(); KEEP_FRAME(); }
FRAME void *cook(void *unused) {
    pthread_setname_np(pthread_self(), "cook");
    while (used_ns() < budget_ns) {
        make_dish();
        if (write(dishes[1], "", 1) != 1) abort();
    }
    return NULL;
}

FRAME void await_dish(void) {
    char dish;
    if (read(dishes[0], &dish, 1) != 1) abort();
}
FRAME void *waiter(void *unused) {
    pthread_setname_np(pthread_self(), "waiter\033[2J");
    for (;;) await_dish();
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    if (pipe(dishes)) abort();
    begin(argv);
    pthread_create(&threads[0], NULL, waiter, NULL);
    pthread_create(&threads[1], NULL, cook, NULL);
    pthread_join(threads[1], NULL);
    return finish();
}
