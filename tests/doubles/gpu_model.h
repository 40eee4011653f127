/* What the doubles of the CUDA driver, the runtime and CUPTI share. */
#pragma once
#include <cuda.h>
#include <cupti.h>
#include <time.h>

/* Times are of CLOCK_MONOTONIC. */
struct work {
    CUpti_ActivityKind kind;
    const char *name;
    uint64_t start, end, bytes;
    uint32_t correlation, stream, graph;
};

/* CUPTI fills it in when it is subscribed to. */
extern struct tool {
    void (*on_call)(CUpti_CallbackDomain, CUpti_CallbackId, const CUpti_CallbackData *);
    void (*on_work)(struct work);
} double_tool;

/* Around each traced function. A call inside another shares its correlation id. */
void double_call(CUpti_CallbackDomain, CUpti_CallbackId, const char *name, CUpti_ApiCallbackSite);

static inline uint64_t nanos_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
