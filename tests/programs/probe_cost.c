/* For the benchmark. Prints the picoseconds that a call takes: of a function that opens with a
 * `push`, of one that has a cheap instruction only later, or of one that lasts a millisecond. */
#include "calls.h"
#include "empty_uprobe.h"

#include <string.h>

#define BATCHES 101

#define ASSEMBLY(name, code) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc; " code \
            "; .cfi_endproc; .size " #name ", . - " #name); \
    void name(void)
ASSEMBLY(pushing, "push %rbx; pop %rbx; ret");
ASSEMBLY(marked_for_cet, "endbr64; push %rbx; pop %rbx; ret");

FRAME void millisecond(void) { spin_for(1000000); }

/* Five hundred functions, from many_100 to many_599. */
#define ONE(number) FRAME void many_##number(void) { spin_for(number); }
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)
HUNDRED(1) HUNDRED(2) HUNDRED(3) HUNDRED(4) HUNDRED(5)

int main(int argc, char **argv) {
    long long picoseconds[BATCHES];
    long calls = atol(argv[2]);
    void (*function)(void) = !strcmp(argv[1], "cet") ? marked_for_cet : !strcmp(argv[1], "slow") ? millisecond : pushing;
    if (!strcmp(argv[1], "empty")) attach_empty_uprobe(pushing);
    if (!strcmp(argv[1], "idle")) begin(argv);
    for (int batch = 0; batch < BATCHES; batch++) {
        long long began = clock_ns(CLOCK_MONOTONIC);
        for (long done = 0; done < calls; done++) function();
        picoseconds[batch] = 1000 * (clock_ns(CLOCK_MONOTONIC) - began) / calls;
    }
    printf("call_ps %lld\n", median(picoseconds, BATCHES));
}
