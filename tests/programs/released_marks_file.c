/* Writes version 1 of the file that a marked program shares with its recorders, as the libraries of
 * 0.1.0 do. It uses none of rprof's code, so its numbers stay as they are when rprof's change. It
 * fails if the recorder does not keep its own side of the handshake. */
#define _GNU_SOURCE 1
#include <assert.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CONTEXT = 1, BEGIN, END, INSTANT, TEXT_TAG, INTEGER_TAG, LINK_OUT, LINK_IN, FRAME, LOG,
       READING, TASK_BEGIN, TASK_ENTER, TASK_EXIT, TASK_END };
/* It uses the second ring, so that the distances between rings and between entries matter. */
enum { SLOT = 1, FIRST_RING = 1 << 20, RING_BYTES = 16 << 20, BLOCK_WORDS = 512 };

static volatile struct {
    uint64_t magic;
    uint32_t version, pid;
    uint64_t state, lease;
    uint32_t answers, rings_used;
    uint64_t probe_address, semaphore_address, keeps_history, dropped;
    _Alignas(4096) struct { _Alignas(64) uint64_t head; uint64_t sequence, floor; uint32_t tid; } rings[2];
} *shared;
static uint64_t *ring, position, sequence, mark_time;

static uint64_t now(clockid_t clock) {
    struct timespec it;
    clock_gettime(clock, &it);
    return it.tv_sec * 1000000000ULL + it.tv_nsec;
}

/* The first byte of a lock on that range, or -1. */
static long lock_in(int file, long start, long length) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = length};
    return fcntl(file, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK ? -1 : lock.l_start;
}

static void say_hello(uint64_t file, uint64_t tid) {
    assert(mmap(0, 1, PROT_EXEC, MAP_SHARED, file, file << 39 | tid << 16) != MAP_FAILED);
}

static void put_text(const char *text) {
    memcpy(ring + position, text, strlen(text));
    position += (strlen(text) + 7) / 8;
}

static void put(uint64_t op, uint64_t count, const uint64_t *operands, const char *name, const char *value) {
    ring[position++] = op | count << 16 | strlen(name) << 32 | strlen(value) << 48;
    ring[position++] = mark_time;
    while (count--) ring[position++] = *operands++;
    put_text(name);
    put_text(value);
}

/* Each is 1 µs after the last. A block begins with a context, and its unused end is zero. */
static void mark(int op, int count, uint64_t operand, const char *name, const char *value) {
    if (position == 0 || position % BLOCK_WORDS > BLOCK_WORDS - 16) {
        position += -position % BLOCK_WORDS;
        put(CONTEXT, 3, (uint64_t[]){gettid(), shared->state >> 32, sequence}, "cashier", "");
    }
    for (mark_time += 1000; now(CLOCK_MONOTONIC) < mark_time;) {}
    put(op, count, (uint64_t[]){operand, 0}, name, value);
    __atomic_store_n(&shared->rings[SLOT].head, position, __ATOMIC_RELEASE);
    shared->rings[SLOT].sequence = ++sequence;
}

int main(void) {
    /* A recorder announces itself by a lock whose low 16 bits count quarters of a second. */
    long notice = lock_in(open("/proc/self/ns/pid", O_RDONLY), 0, 1 << 30);
    assert(notice >= 0 && (uint16_t)(now(CLOCK_REALTIME) / 250000000 - notice) < 40);

    int file = memfd_create("rprof-marks", MFD_ALLOW_SEALING);
    assert(!ftruncate(file, FIRST_RING + 2 * RING_BYTES));
    assert(!fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
    shared = mmap(0, FIRST_RING + 2 * RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ring = (uint64_t *)((char *)shared + FIRST_RING + SLOT * RING_BYTES);
    shared->version = 1;
    shared->pid = getpid();
    memcpy((void *)&shared->magic, "rprofmrk", 8);
    say_hello(file, 0);

    /* It takes a seat, which is a bit of the state and a lock on that byte, and then answers. */
    for (int tries = 0; !shared->answers || !(shared->state & 0xff); tries++) assert(tries < 10000), usleep(1000);
    assert(lock_in(file, __builtin_ctz(shared->state), 1) >= 0 && shared->lease > 0);
    shared->rings_used = SLOT + 1;
    shared->rings[SLOT].tid = gettid();
    say_hello(file, gettid());

    mark_time = now(CLOCK_MONOTONIC);
    for (uint64_t id = 1; id <= 100; id++) {
        mark(FRAME, 0, 0, "day", "");
        mark(BEGIN, 0, 0, "order", "");
        mark(INTEGER_TAG, 2, -7, "id", "");
        mark(TEXT_TAG, 2, 0, "user", "ann");
        mark(INSTANT, 0, 0, "paid", "");
        mark(LINK_OUT, 1, id, "", "");
        mark(LINK_IN, 1, id, "", "");
        mark(END, 0, 0, "", "");
        for (int op = TASK_BEGIN; op <= TASK_END; op++) mark(op, 1, 1000 + id, "delivery", "");
    }
    mark(READING, 1, 0x4004000000000000 /* 2.5 */, "till/sales", "");
    mark(LOG, 0, 0, "closed", "");
    shared->dropped = 3;
}
