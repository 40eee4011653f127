/* A process and functions whose names are markup, syntax and invalid UTF-8. */
#include "workload.h"

#include <sys/prctl.h>

/* The test renames these two in the symbol table. */
FRAME void placeholder_inner(void) { burn(); KEEP_FRAME(); }
FRAME void placeholder_outer(void) { placeholder_inner(); KEEP_FRAME(); }

int main(int argc, char **argv) {
    prctl(PR_SET_NAME, "<b>&;\n\x1b[2J\xff 7");
    begin(argv);
    placeholder_outer();
    return finish();
}
