/* A compiler that keeps no frame pointers, and describes its code in a jitdump. Each function takes
 * the place of the last, and those with even numbers are called from even(). It spends all its time
 * on line 7 of its script. argv[1] is the milliseconds to run, and argv[2] is "flushed", "moved",
 * "buffered", whose functions do keep frame pointers, or "damaged". */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* push bp; xor bp, bp or mov bp, sp; 1: dec di; jnz 1b; pop bp; ret */
static uint8_t CODE[] = {0x55, 0x48, 0x31, 0xed, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static const uint8_t EH_FRAME[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
    24, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, sizeof CODE, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x86, 2, 0x49, 0x0e, 8, 0, 0, 0};
static FILE *dump;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

#define PUT(...) fwrite((uint64_t[]){__VA_ARGS__}, sizeof (uint64_t[]){__VA_ARGS__}, 1, dump)
#define RECORD(kind, bytes, ...) PUT(kind | (uint64_t)(16 + bytes) << 32, now(), __VA_ARGS__)

static void describe(uint64_t address, int number, int has_table) {
    RECORD(2, 16 + 3 * 24, address, 3);
    for (uint64_t row = 0, offsets[] = {0, 4, 9}; row < 3; row++) {
        PUT(address + offsets[row], 6 + row);
        fwrite("toy.txt", 8, 1, dump);
    }
    if (has_table) {
        RECORD(4, 24 + sizeof EH_FRAME, sizeof EH_FRAME, 0, 0);
        fwrite(EH_FRAME, sizeof EH_FRAME, 1, dump);
    }
    RECORD(0, 40 + 9 + sizeof CODE, 0, address, address, sizeof CODE, number);
    fprintf(dump, "copy%04d%c", number, 0);
    fwrite(CODE, sizeof CODE, 1, dump);
}

#define CALLER(name) \
    __attribute__((noipa)) void name(void *code, long count) { \
        ((void (*)(long))code)(count); \
        __asm__ volatile("" ::: "memory"); \
    }
CALLER(even)
CALLER(odd)

int main(int count, char **arguments) {
    int is_buffered = !strcmp(arguments[2], "buffered"), moves = !strcmp(arguments[2], "moved");
    static char name[32], buffer[1 << 20];
    snprintf(name, sizeof name, "jit-%d.dump", getpid());
    dump = fopen(name, "w+");
    setvbuf(dump, buffer, _IOFBF, sizeof buffer);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    PUT(0x4a695444 | 1ull << 32, 40 | 62ull << 32, (uint64_t)getpid() << 32, now(), 0);
    if (is_buffered) memcpy(CODE + 2, "\x89\xe5", 2);
    char *page = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    puts("ready");
    fflush(stdout);
    getchar();

    for (uint64_t number = 0, end = now() + atoi(arguments[1]) * 1000000ull; now() < end; number++) {
        char *code = page + (is_buffered ? number % 2048 * 16 : 0);
        describe((uint64_t)code, number, !is_buffered);
        if (moves) RECORD(1, 48, 0, (uint64_t)code + 64, (uint64_t)code, (uint64_t)code + 64, sizeof CODE, number);
        if (number == 5 && !strcmp(arguments[2], "damaged")) PUT(0, 0);
        if (!is_buffered) fflush(dump);
        (number % 2 ? odd : even)(memcpy(code + 64 * moves, CODE, sizeof CODE), 20000000);
    }
    return 0;
}
