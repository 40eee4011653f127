/* Calls bare.c from frames that keep a frame pointer. */
#include "workload.h"

void bare_outer(void);
FRAME void caller(void) { bare_outer(); KEEP_FRAME(); }

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) caller();
    return finish();
}
