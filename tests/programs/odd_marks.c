/* Marks in awkward ways. argv[2] says which, and argv[1] how many. */
#include "workload.h"

#include <pthread.h>
#include <rprof_marks.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

static long count;

static void forks(void) {
    RPROF_SPAN("parent");
    for (long child = 0; child < count; child++) {
        if (fork() == 0) {
            rprof_begin("child");
            rprof_end();
            _exit(0);
        }
        wait(NULL);
    }
}

static void *flood(void *unused) {
    for (long sent = 0; sent < count; sent++) rprof_instant("drop");
    return NULL;
}

static void two_floods(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, flood, NULL);
    flood(NULL);
    pthread_join(thread, NULL);
}

/* Says whether marks are on, after each line of input. */
static void report_state(void) {
    char line[8];
    while (fgets(line, sizeof line, stdin)) {
        for (int marks = 0; marks < 1000; marks++) rprof_instant("asked");
        puts(rprof_is_on() ? "on" : "off");
        fflush(stdout);
    }
}

/* Writes random words over what it shares with rprof, between marks. */
static void scribble(void) {
    unsigned long *parts[8], start, end, offset;
    char line[512], rights[8];
    int known = 0;
    rprof_instant("sound");
    usleep(100000);
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "rprof-marks") && sscanf(line, "%lx-%lx %s %lx", &start, &end, rights, &offset) && rights[1] == 'w')
            parts[offset != 0] = (unsigned long *)start, known++;
    if (known != 2) abort();
    for (long round = 0; round < count; round++) {
        for (int marks = 0; marks < 200; marks++) {
            RPROF_SPAN("scribbled");
            rprof_tag("key", "value");
        }
        unsigned long word = random() % 2 ? random() % 5000 : (unsigned long)random() << (random() % 40);
        for (int words = 0; words < 50; words++) parts[1][random() % ((round + 1) * 2400) % (1 << 21)] ^= word;
        /* The header past its switch, or the first rings' heads and counts. */
        if (round > count / 2) parts[0][random() % 2 ? 4 + random() % 5 : 512 + random() % 24] = word;
        usleep(2000);
    }
}

/* Announces a file that is not sealed, and shrinks it to nothing. */
static void shrink(void) {
    for (long round = 0; round < count; round++) {
        int file = memfd_create("rprof-marks", 0);
        if (ftruncate(file, 17 << 20) || write(file, "rprofmrk\1\0\0\0", 12) < 0) abort();
        mmap(NULL, 1, PROT_EXEC, MAP_SHARED, file, (off_t)file << 39);
        usleep(30000);
        if (ftruncate(file, 0)) abort();
        usleep(30000);
    }
}

static void *tick(void *unused) {
    for (long ticked = 0; ticked < count; ticked++) rprof_instant("tick"), usleep(5000);
    return NULL;
}

static void close_everything(void) {
    rprof_instant("opened");
    for (int descriptor = 3; descriptor < 256; descriptor++) close(descriptor);
    tick(NULL);
}

static void outlive_main(void) {
    pthread_t thread;
    rprof_instant("main");
    pthread_create(&thread, NULL, tick, NULL);
    pthread_exit(NULL);
}

/* Prints how long the first mark, which finds the recorders, holds up the program. */
static void start_up(void) {
    long long began = clock_ns(CLOCK_MONOTONIC);
    rprof_instant("first");
    printf("start_ns %lld\n", clock_ns(CLOCK_MONOTONIC) - began);
}

static void unmatched(void) {
    rprof_end_named("before");
    rprof_begin("never ended");
    for (int depth = 0; depth < 3; depth++) rprof_begin_with("fib", RPROF_RECURSIVE);
    for (int depth = 0; depth < 3; depth++) rprof_end();
}

static void print_mark(const rprof_mark *mark, void *unused) { printf("%u:%s:%s ", mark->kind, mark->name, mark->text); }

static void flight(void) {
    rprof_instant("while off");
    rprof_set_enabled(1);
    rprof_instant("reset");
    rprof_reset(1);
    rprof_task *task = rprof_task_begin("task");
    rprof_task_enter(task);
    rprof_tag("key", "text");
    rprof_task_exit(task);
    rprof_task_end(task);
    rprof_read(0, print_mark, NULL);
}

int main(int argc, char **argv) {
    const char *mode = argv[2];
    count = atol(argv[1]);
    if (!strcmp(mode, "once")) rprof_instant("only"), _exit(0);
    if (!strcmp(mode, "state")) report_state();
    if (!strcmp(mode, "flight")) return flight(), 0;
    begin(argv);
    if (!strcmp(mode, "fork")) forks();
    if (!strcmp(mode, "flood")) {
        rprof_instant("first");
        puts("flooding"), fflush(stdout);
        usleep(200000);
        two_floods();
        puts("flooded"), fflush(stdout);
    }
    if (!strcmp(mode, "scribble")) scribble();
    if (!strcmp(mode, "shrink")) shrink();
    if (!strcmp(mode, "daemon")) close_everything();
    if (!strcmp(mode, "orphan")) outlive_main();
    if (!strcmp(mode, "start")) start_up();
    if (!strcmp(mode, "unmatched")) unmatched();
    return 0;
}
