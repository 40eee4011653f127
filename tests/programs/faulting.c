/* Faults 30,000 pages in one function and 10,000 in another, sleeps 200 times, and writes 5 MB. */
#include "stopwatch.h"
#include <fcntl.h>
#include <sys/mman.h>

static inline __attribute__((always_inline)) void touch(long pages) {
    volatile char *memory = mmap(0, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    while (pages--) memory[pages * 4096] = 1;
}

FRAME static void large(void) { touch(30000); }
FRAME static void small(void) { touch(10000); }

FRAME static void nap(void) {
    for (int naps = 0; naps < 200; naps++) usleep(1000);
}

int main(int count, char **argv) {
    static char block[5000000];
    begin(argv);
    large();
    small();
    if (write(open("/dev/null", O_WRONLY), block, sizeof block) < 0) return 1;
    nap();
    burn();
    return finish();
}
