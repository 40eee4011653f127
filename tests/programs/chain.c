/* main calls outer calls inner calls burn. */
#include "workload.h"

FRAME void inner(void) { burn(); KEEP_FRAME(); }
FRAME void outer(void) { inner(); KEEP_FRAME(); }

int main(int argc, char **argv) {
    begin(argv);
    outer();
    return finish();
}
