/* For the benchmark. Prints the picoseconds that a pair of something takes: marks, clock reads, or
 * uprobes with an empty program. Or it makes a million spans a second for ten seconds. */
#include "empty_uprobe.h"

#include <rprof_marks.h>
#include <string.h>

#define BATCHES 201

__asm__(".text; bare_probe: nop; ret");
void bare_probe(void) __attribute__((visibility("hidden")));

/* The pauses let a recorder keep up, so that no mark is cheap for being dropped. */
#define MEASURE(pair) \
    for (int batch = 0; batch < BATCHES; usleep(4000), batch++) { \
        long long began = clock_ns(CLOCK_MONOTONIC); \
        _Pragma("GCC unroll 4") for (long done = 0; done < pairs; done++) { pair; KEEP_FRAME(); } \
        picoseconds[batch] = 1000 * (clock_ns(CLOCK_MONOTONIC) - began) / pairs; \
    }

int main(int argc, char **argv) {
    long long picoseconds[BATCHES];
    long pairs = atol(argv[2]);
    if (!strcmp(argv[1], "marks")) {
        MEASURE(rprof_begin("request"); rprof_end())
    } else if (!strcmp(argv[1], "clock")) {
        MEASURE(clock_ns(CLOCK_MONOTONIC); clock_ns(CLOCK_MONOTONIC))
    } else if (!strcmp(argv[1], "uprobe")) {
        attach_empty_uprobe(bare_probe);
        MEASURE(bare_probe(); bare_probe())
    } else {
        rprof_is_on();
        long long began = clock_ns(CLOCK_MONOTONIC);
        for (long done = 0; done < pairs; done++) {
            RPROF_SPAN("request");
            while (done % 100 == 0 && clock_ns(CLOCK_MONOTONIC) - began < 1000 * done) {}
        }
        return 0;
    }
    printf("pair_ps %lld\n", median(picoseconds, BATCHES));
    return 0;
}
