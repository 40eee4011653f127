/* GCC inlines both functions into themselves, but only `descend` calls itself. */
#include "workload.h"

volatile int is_idle;

FRAME void note(void) { KEEP_FRAME(); }

/* Its body is split off so that the test can be inlined, and is then inlined back. */
void guarded(int rounds) {
    if (__builtin_expect(is_idle, 1)) return;
    note(), note(), note(), note(), note(), note(), note(), note(), note(), note();
    SPIN(rounds);
    note();
}

static inline void descend(int depth) {
    if (depth == 0) return;
    SPIN(100000);
    descend(depth - 1);
    KEEP_FRAME();
}

void (*volatile steps[])(int) = {guarded, descend};

int main(int argc, char **argv) {
    begin(argv);
    /* Rounds of one length could keep step with the samples, and hide a level from them. */
    while (used_ns() < budget_ns) steps[0](400000 + rand() % 800000), steps[1](8);
    return finish();
}
