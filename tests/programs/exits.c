/* Functions that end in every way that C allows, and that start in odd ones. */
#include "calls.h"

#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

static long steady_calls, jumper_calls, deep_calls, fiber_calls, tail_calls, pointer_calls, threaded_calls;
static jmp_buf landing;
static ucontext_t scheduler, fibers[2];

static long long inside_steady_ns;

FRAME void f_steady(void) {
    long long began = clock_ns(CLOCK_MONOTONIC);
    CALLED(steady_calls);
    spin_for(1000000);
    inside_steady_ns += clock_ns(CLOCK_MONOTONIC) - began;
}

FRAME void f_jumper(int round) {
    CALLED(jumper_calls);
    spin_for(200000);
    if (round % 2) longjmp(landing, 1);
}

FRAME long f_deep(long depth) {
    CALLED(deep_calls);
    if (depth == 1) spin_for(20000000);
    long below = depth > 1 ? f_deep(depth - 1) : 0;
    KEEP_FRAME();
    return below + 1;
}

/* Each call lasts while the other fiber works too. */
FRAME void f_fiber(int which) {
    CALLED(fiber_calls);
    spin_for(200000);
    swapcontext(&fibers[which], &scheduler);
    KEEP_FRAME();
}

static void run_fiber(int which) { for (;;) f_fiber(which); }

FRAME void f_tail(void) { CALLED(tail_calls); usleep(1000); }
FRAME void f_tail_by_pointer(void) { CALLED(pointer_calls); usleep(1000); }
void (*volatile pointer)(void) = f_tail_by_pointer;

FRAME void f_threaded(void) { CALLED(threaded_calls); }

static void *run_thread(void *unused) {
    for (int round = 0; round < 2000; round++) f_threaded();
    return unused;
}

/* A loop from the first instruction, an empty function, one that another jumps into, and two with
 * data in their code that looks like a `ret`. */
#define ASSEMBLY(name, code) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc; " code \
            "; .cfi_endproc; .size " #name ", . - " #name); \
    long name(long)
#ifdef __aarch64__
ASSEMBLY(f_loop, "1: subs x0, x0, 1; b.ne 1b; ret");
ASSEMBLY(f_empty, "ret");
ASSEMBLY(f_shared, "add x0, x0, 1; shared_body: b 1f; 1: ret");
ASSEMBLY(joins_shared, "b shared_body");
ASSEMBLY(f_with_data, "ldr w0, 1f; ret; 1: ret");
ASSEMBLY(f_over_data, "ldr w0, 1f; b 2f; 1: ret; 2: ret");
#else
ASSEMBLY(f_loop, "1: dec %rdi; jnz 1b; mov %rdi, %rax; ret");
ASSEMBLY(f_empty, "ret");
ASSEMBLY(f_shared, "lea 1(%rdi), %rdi; shared_body: mov %rdi, %rax; jmp 1f; 1: ret");
ASSEMBLY(joins_shared, "jmp shared_body");
ASSEMBLY(f_with_data, "movzbl 1f(%rip), %eax; ret; 1: .byte 0xc3");
ASSEMBLY(f_over_data, "call 1f; .byte 0xc3; 1: pop %rax; movzbl (%rax), %eax; ret");
#endif

/* GCC inlines its first test into main, which then calls the rest directly. */
static long split_calls;
long f_split(long rounds) {
    if (__builtin_expect(rounds < 0, 1)) return 0;
    CALLED(split_calls);
    for (long round = 0; round < rounds; round++) getpid(), getuid(), getgid(), getppid(), geteuid(), getegid(), getpgrp();
    return rounds + (getpid() < 0) + (getuid() == 7) + (getgid() == 7);
}
long (*volatile whole)(long) = f_split;

static long even_calls;
FRAME int odd(int number);
FRAME int f_even(int number) { CALLED(even_calls); spin_for(100000); return number ? odd(number - 1) : 1; }
FRAME int odd(int number) { spin_for(100000); return number ? f_even(number - 1) : 0; }

FRAME void after_the_calls(void) { spin_for(60000000); }

int main(int argc, char **argv) {
    begin(argv);
    long long began = clock_ns(CLOCK_MONOTONIC);
    long sum = 0;
    for (int round = 0; round < 100; round++) f_steady();
    fprintf(stderr, "steady_ns %lld\n", clock_ns(CLOCK_MONOTONIC) - began);
    fprintf(stderr, "inside_ns %lld\n", inside_steady_ns);
    sum += f_deep(1000);

    for (int which = 0; which < 2; which++) {
        getcontext(&fibers[which]);
        fibers[which].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
        makecontext(&fibers[which], (void (*)(void))run_fiber, 1, which);
    }
    for (volatile int round = 0; round < 42; round++) swapcontext(&scheduler, &fibers[round % 2]);

    for (int round = 0; round < 30; round++) f_tail();
    for (int round = 0; round < 100; round++) pointer();
    for (int round = 0; round < 50; round++) {
        sum += f_loop(7) + f_shared(round) + joins_shared(round) + f_with_data(0);
        f_empty(0);
        sum += f_over_data(0) + f_split(argc) + f_split(argc + 1) + whole(argc);
        sum += f_even(round ? 3 : 1);
    }
    pthread_t threads[3];
    for (int at = 0; at < 3; at++) pthread_create(&threads[at], 0, run_thread, 0);
    for (int at = 0; at < 3; at++) pthread_join(threads[at], 0);
    for (volatile int round = 0; round < 40; round++)
        if (!setjmp(landing)) f_jumper(round);
    after_the_calls();

    REPORT("f_steady", steady_calls), REPORT("f_jumper", jumper_calls), REPORT("f_deep", deep_calls);
    REPORT("f_fiber", fiber_calls), REPORT("f_tail", tail_calls), REPORT("f_tail_by_pointer", pointer_calls);
    REPORT("f_threaded", threaded_calls), REPORT("f_loop", 50), REPORT("f_empty", 50);
    REPORT("f_shared", 50), REPORT("f_with_data", 50);
    REPORT("f_over_data", 50), REPORT("f_split", split_calls), REPORT("f_even", even_calls);
    printf("sum %ld\n", sum);
    return 7;
}
