/* What the benchmark's programs share: the cheapest uprobe there is, and a median. */
#pragma once
#include "workload.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

extern char __executable_start;

static void attach_empty_uprobe(void (*function)(void)) {
    struct bpf_insn program[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_KPROBE, .insn_cnt = 2, .insns = (size_t)program, .license = (size_t) "GPL"};
    struct perf_event_attr probe = {.size = sizeof probe, .uprobe_path = (size_t) "/proc/self/exe"};
    probe.probe_offset = (char *)function - &__executable_start;
    if (fscanf(fopen("/sys/bus/event_source/devices/uprobe/type", "r"), "%u", &probe.type) != 1) abort();
    int event = syscall(SYS_perf_event_open, &probe, getpid(), -1, -1, 0);
    if (ioctl(event, PERF_EVENT_IOC_SET_BPF, syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load))) abort();
}

static int ascending(const void *a, const void *b) { return (*(long long *)a > *(long long *)b) - (*(long long *)a < *(long long *)b); }

static long long median(long long *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
