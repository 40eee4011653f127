/* Allocates in every way, and prints for each function the bytes that it allocated and that are still
 * live: "site NAME ALLOCATED LIVE". It says "ready" and waits for standard input to end first.
 * argv[1] is the scene, and argv[2] the number of rounds, or for "churn" and "serve" of seconds. */
#define _GNU_SOURCE 1
#pragma GCC diagnostic ignored "-Wunused-result"
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SITE __attribute__((noipa)) void
void *volatile sink;
static long rounds;
static volatile size_t too_much = (size_t)1 << 62;

static void say(const char *name, long allocated, long live) {
    dprintf(1, "site %s %ld %ld\n", name, allocated * rounds, live * rounds);
}
#define REPEAT for (long round = 0; round < rounds; round++)
#define SAY(allocated, live) say(__func__, allocated, live), sink = NULL

SITE keeps(void) { REPEAT sink = malloc(3000); SAY(3000, 3000); }
/* Its blocks take the addresses of one another, and then those of the next function do. */
SITE frees(void) { REPEAT free(sink = malloc(4000)); SAY(4000, 0); }
SITE zeroes(void) { REPEAT { free(sink = calloc(10, 400)); sink = calloc(4, 1000); } SAY(8000, 4000); }
SITE grows(void) { REPEAT free(sink = realloc(sink = realloc(sink = malloc(100), 5000), 2000)); SAY(7100, 0); }
SITE grows_array(void) { REPEAT sink = reallocarray(sink = malloc(100), 30, 100); SAY(3100, 3000); }
SITE fails_to_grow(void) { REPEAT assert(!realloc(sink = malloc(2000), too_much) && errno == ENOMEM); SAY(2000, 2000); }
SITE aligns(void) {
    REPEAT {
        void *block;
        assert(!posix_memalign(&block, 256, 1024) && (uintptr_t)block % 256 == 0);
        free(sink = aligned_alloc(64, 2048)), free(sink = memalign(128, 512)), free(sink = valloc(4096));
    }
    SAY(7680, 1024);
}
SITE leaves_errno(void) {
    REPEAT { errno = EDOM; free(sink = malloc(2500)); assert(errno == EDOM); }
    SAY(2500, 0);
}

static int queue[2];
SITE hands_over(void) {
    REPEAT { void *block = malloc(3500); assert(write(queue[1], &block, sizeof block) > 0); }
    close(queue[1]);
    SAY(3500, 0);
}
static void *free_elsewhere(void *block) {
    while (read(queue[0], &block, sizeof block) > 0) free(block);
    return NULL;
}

static void **inherited;
SITE before_fork(void) { REPEAT inherited[round] = malloc(1500); SAY(1500, 1500); }
SITE in_child(void) { REPEAT { free(inherited[round]); sink = malloc(1200); } SAY(1200, 1200); }
SITE after_exec(void) { REPEAT sink = malloc(1800); SAY(1800, 1800); }

SITE spikes(void) { free(sink = memset(malloc(90 << 20), 1, 90 << 20)); }
SITE early(void) { sink = memset(malloc(20 << 20), 1, 20 << 20); }
SITE late(void) { sink = memset(malloc(30 << 20), 1, 30 << 20); }
SITE lends(void **block) { *block = memset(malloc(25 << 20), 1, 25 << 20); }

SITE maps(void) {
    char *arena = mmap(NULL, 96 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap((char *)memset(arena, 1, 96 << 20) + (16 << 20), 32 << 20);
    sink = NULL;
}
SITE commits(void) {
    char *reserved = mmap(NULL, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int twice = 0; twice < 2; twice++) mprotect(reserved, 16 << 20, PROT_READ | PROT_WRITE);
    mprotect(reserved, 4 << 20, PROT_NONE), sink = NULL;
}
SITE moves_break(void) { sbrk(0), sink = sbrk(8 << 20); }

SITE churns(void) { REPEAT free(sink = malloc(64)); sink = NULL; }

/* Replaces a block of a pool, from one of 256 stacks. */
SITE replaces(void **block, unsigned path, int depth) {
    if (depth == 0) free(*block), *block = malloc(16 << (path % 14));
    else if (path & 1) replaces(block, path >> 1, depth - 1), sink = NULL;
    else replaces(block, path >> 1, depth - 1), sink = block;
}

int main(int count, char **arguments) {
    const char *scene = arguments[1];
    rounds = atol(arguments[2]);
    if (!strcmp(scene, "executed")) return after_exec(), 0;
    dprintf(1, "ready\n");
    if (!strcmp(scene, "busy"))
        for (;;) churns();
    for (char byte; read(0, &byte, 1) > 0;) {}

    if (!strcmp(scene, "sites") || !strcmp(scene, "family")) {
        keeps(), frees(), zeroes(), grows(), grows_array(), fails_to_grow(), aligns(), leaves_errno();
        pthread_t thread;
        assert(!pipe(queue) && !pthread_create(&thread, NULL, free_elsewhere, NULL));
        hands_over();
        pthread_join(thread, NULL);
    }
    if (!strcmp(scene, "family")) {
        inherited = calloc(rounds, sizeof *inherited);
        before_fork();
        if (fork() == 0) in_child(), execl(arguments[0], arguments[0], "executed", arguments[2], NULL);
        wait(NULL);
    } else if (!strcmp(scene, "phases")) {
        void *block;
        early(), spikes(), lends(&block), usleep(1000000), free(block), late(), usleep(300000);
    } else if (!strcmp(scene, "killed")) {
        early(), raise(SIGKILL);
    } else if (!strcmp(scene, "maps")) {
        maps(), commits(), moves_break(), usleep(400000);
    } else if (!strcmp(scene, "hoard")) {
        REPEAT {
            sink = malloc(8);
            if (round % 100 == 0) usleep(300);
        }
    } else if (!strcmp(scene, "churn")) {
        time_t end = time(NULL) + rounds;
        for (rounds = 100000; time(NULL) < end;) churns();
    } else if (!strcmp(scene, "serve")) {
        static void *pool[2048];
        for (time_t end = time(NULL) + rounds; time(NULL) < end; usleep(2000))
            for (int each = 0; each < 200; each++) replaces(&pool[rand() % 2048], rand(), 8);
    } else if (!strcmp(scene, "loop")) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start), churns(), clock_gettime(CLOCK_MONOTONIC, &end);
        dprintf(1, "pair_ns %f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / rounds);
    }
    return 0;
}
