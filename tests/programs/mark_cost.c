/* For the benchmark. Prints the picoseconds that a pair of something takes: marks, clock reads, or
 * uprobes with an empty program. Or it makes a million spans a second for ten seconds. */
#include "workload.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <rprof_marks.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define BATCHES 201

extern char __executable_start;
__asm__(".text; bare_probe: nop; ret");
void bare_probe(void) __attribute__((visibility("hidden")));

static void attach_empty_uprobe(void) {
    struct bpf_insn program[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_KPROBE, .insn_cnt = 2, .insns = (size_t)program, .license = (size_t) "GPL"};
    struct perf_event_attr probe = {.size = sizeof probe, .uprobe_path = (size_t) "/proc/self/exe"};
    probe.probe_offset = (char *)bare_probe - &__executable_start;
    if (fscanf(fopen("/sys/bus/event_source/devices/uprobe/type", "r"), "%u", &probe.type) != 1) abort();
    int event = syscall(SYS_perf_event_open, &probe, getpid(), -1, -1, 0);
    if (ioctl(event, PERF_EVENT_IOC_SET_BPF, syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load))) abort();
}

static int ascending(const void *a, const void *b) { return (*(long long *)a > *(long long *)b) - (*(long long *)a < *(long long *)b); }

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
        attach_empty_uprobe();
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
    qsort(picoseconds, BATCHES, sizeof *picoseconds, ascending);
    printf("pair_ps %lld\n", picoseconds[BATCHES / 2]);
    return 0;
}
