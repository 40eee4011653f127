/* alloca, an over-aligned local and stack arguments: GCC finds this CFA through memory. */
#include "workload.h"

FRAME void clobbers_bp(void) {
    __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
    burn();
    KEEP_FRAME();
}

FRAME void takes_stack_arguments(long a, long b, long c, long d, long e, long f, long g, long h) {
    clobbers_bp();
    KEEP_FRAME();
}

FRAME void realigned(long size) {
    char aligned[256] __attribute__((aligned(256)));
    char *dynamic = __builtin_alloca(size);
    __asm__ volatile("" :: "r"(aligned), "r"(dynamic) : "memory");
    takes_stack_arguments(1, 2, 3, 4, 5, 6, 7, size);
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    begin(argv);
    realigned(1000 * argc);
    return finish();
}
