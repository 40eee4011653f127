/* Stands in for libcupti.so, over the double of the driver. As from CUDA 13.2, each thread fills
 * buffers of its own, and a buffer is held back while any of its work is unfinished.
 *
 *   DOUBLE_TAKEN   another tool has subscribed
 *   DOUBLE_DROPS   drops this many records, the first ones
 *   -DWALL_CLOCK   is a version that has no clock but CLOCK_REALTIME
 *   -DNO_ACTIVITY  lacks a function that is needed */
#include "gpu_model.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER(id) {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##id, #id}
#define RUNTIME(id) {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##id, #id}
#define EACH_CALLBACK(domain, id)                                                          \
    for (struct callback *it = callbacks; it < callbacks + sizeof callbacks / sizeof *it; it++) \
        if (it->domain == domain && it->id == id)

static struct callback {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    const char *name;
    int is_enabled;
} callbacks[] = {DRIVER(cuLaunchKernel),  DRIVER(cuGraphLaunch), DRIVER(cuMemcpyHtoD_v2),
                 DRIVER(cuMemsetD8Async), DRIVER(cuInit),        RUNTIME(cudaLaunchKernel_v7000)};

union record {
    CUpti_Activity any;
    CUpti_ActivityKernel11 kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemset4 fill;
};

static CUpti_CallbackFunc subscriber;
static CUpti_TimestampCallbackFunc own_clock;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static int is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t to_drop, dropped;

/* In the order in which they were lent. */
static struct buffer {
    struct buffer *next;
    pthread_t owner;
    uint8_t *memory;
    size_t size, count;
    uint64_t last_end;
    struct work works[];
} *oldest, **end_of_list = &oldest;
static _Thread_local struct buffer *filling;
static _Thread_local unsigned flushes_seen;
static unsigned flushes;

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *data) {
    EACH_CALLBACK(domain, id) if (it->is_enabled) subscriber(NULL, domain, id, data);
}

static int has_room(struct buffer *it) { return (it->count + 1) * sizeof(union record) <= it->size; }

static struct buffer *buffer_with_room(void) {
    /* A flush may have taken it. */
    if (flushes_seen != flushes) {
        flushes_seen = flushes, filling = NULL;
        for (struct buffer *it = oldest; it; it = it->next)
            if (pthread_equal(it->owner, pthread_self())) filling = it;
    }
    if (filling && has_room(filling)) return filling;
    uint8_t *memory;
    size_t size, most;
    request(&memory, &size, &most);
    filling = malloc(sizeof *filling + size / sizeof(union record) * sizeof(struct work));
    *filling = (struct buffer){.owner = pthread_self(), .memory = memory, .size = size};
    *end_of_list = filling, end_of_list = &filling->next;
    return filling;
}

static void on_work(struct work work) {
    if (!is_enabled[work.kind]) return;
    pthread_mutex_lock(&lock);
    struct buffer *it = buffer_with_room();
    if (to_drop) to_drop--, dropped++;
    else it->works[it->count++] = work, it->last_end = work.end > it->last_end ? work.end : it->last_end;
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiGetResultString(CUptiResult status, const char **text) { return *text = "a status", CUPTI_SUCCESS; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user) {
    if (subscriber || getenv("DOUBLE_TAKEN")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    to_drop = atoi(getenv("DOUBLE_DROPS") ?: "0");
    subscriber = callback;
    double_tool = (struct tool){on_call, on_work};
    *handle = (CUpti_SubscriberHandle)&subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    EACH_CALLBACK(domain, id) return *name = it->name, CUPTI_SUCCESS;
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    EACH_CALLBACK(domain, id) it->is_enabled = is_on;
    return handle == (CUpti_SubscriberHandle)&subscriber ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

#ifndef WALL_CLOCK
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    if (is_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]) abort();
    own_clock = clock;
    return CUPTI_SUCCESS;
}
#endif

#ifndef NO_ACTIVITY
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take_back) {
    request = lend, complete = take_back;
    return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    /* It would make the program's kernels run one at a time. */
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL) abort();
    is_enabled[kind] = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_enabled[kind] = 0, CUPTI_SUCCESS; }

#define COMMON .kind = it.kind, .start = it.start, .end = it.end, .streamId = it.stream, .correlationId = it.correlation

static union record record_of(struct work it) {
    if (it.kind == CUPTI_ACTIVITY_KIND_MEMSET) return (union record){.fill = {COMMON, .bytes = it.bytes}};
    if (it.kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        return (union record){.copy = {COMMON, .bytes = it.bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD}};
    return (union record){.kernel = {COMMON, .name = it.name, .graphId = it.graph}};
}

/* Work that is forced out before it has ended has no times. */
CUptiResult cuptiActivityFlushAll(uint32_t is_forced) {
    static uint64_t shift, has_shift;
    if (!has_shift++) shift = own_clock ? own_clock() : nanos_of(CLOCK_REALTIME), shift -= nanos_of(CLOCK_MONOTONIC);
    uint64_t now = nanos_of(CLOCK_MONOTONIC);
    struct buffer *taken = NULL, **end_of_taken = &taken;
    pthread_mutex_lock(&lock);
    flushes++;
    for (end_of_list = &oldest; *end_of_list;) {
        struct buffer *it = *end_of_list;
        if (!is_forced && it->last_end > now) end_of_list = &it->next;
        else *end_of_list = it->next, *end_of_taken = it, end_of_taken = &it->next, it->next = NULL;
    }
    pthread_mutex_unlock(&lock);
    for (struct buffer *it; (it = taken); taken = it->next, free(it)) {
        for (size_t at = 0; at < it->count; at++) {
            struct work work = it->works[at];
            if (work.end <= now) work.start += shift, work.end += shift;
            else work.start = work.end = 0;
            ((union record *)it->memory)[at] = record_of(work);
        }
        complete(NULL, 0, it->memory, it->size, it->count * sizeof(union record));
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;
    if (next >= buffer + filled) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *number) {
    pthread_mutex_lock(&lock);
    *number = dropped, dropped = 0;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}
