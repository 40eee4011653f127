/* One function with its time on three lines, which the tests find by the comments that end them. */
#include "workload.h"

static inline __attribute__((always_inline)) void mix(void) { SPIN(200000); }
FRAME void flush(void) { SPIN(200000); }

FRAME void digest(int rounds) {
    /* <b>No markup</b>, and no escape: ESC */
    while (rounds--) {
        SPIN(600000); /* own */
        mix(); /* inlined */
        flush(); /* called */
    }
} /* ends */

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) digest(5);
    return finish();
}
