/* Calls a trivial libc function, so that much of its time is in the PLT. Needs -fno-builtin. */
#include "workload.h"

FRAME void call_through_plt(void) {
    for (long i = 0; i < 1000000; i++) __asm__ volatile("" :: "r"(labs(i)));
}

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) call_through_plt();
    return finish();
}
