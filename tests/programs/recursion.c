/* Burns below argv[2] nested calls of descend. */
#include "workload.h"

FRAME void descend(int depth) {
    if (depth > 1) descend(depth - 1); else burn();
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    begin(argv);
    descend(atoi(argv[2]));
    return finish();
}
