/* Burns in the main thread and in another at once, or with -DFIBER in a context of its own. */
#include "workload.h"

#include <pthread.h>
#include <ucontext.h>

FRAME void *work(void *unused) { burn(); return unused; }

int main(int argc, char **argv) {
    begin(argv);
#ifdef FIBER
    static ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    fiber.uc_link = &caller;
    makecontext(&fiber, (void (*)(void))work, 0);
    swapcontext(&caller, &fiber);
#else
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    work(0);
    pthread_join(thread, 0);
#endif
    return finish();
}
