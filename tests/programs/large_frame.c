/* A 200 KB frame whose middle is never touched, so the stack has holes. */
#include "workload.h"

FRAME void large_frame(void) {
    char buffer[200 * 1024];
    __asm__ volatile("" :: "r"(buffer) : "memory");
    burn();
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    begin(argv);
    large_frame();
    return finish();
}
