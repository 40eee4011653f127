/* Stands in for libcupti.so, over the double of the driver.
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
static struct work *pending;
static size_t count, room, to_drop, dropped;

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *data) {
    EACH_CALLBACK(domain, id) if (it->is_enabled) subscriber(NULL, domain, id, data);
}

static void keep(struct work work) {
    pthread_mutex_lock(&lock);
    if (count == room) pending = realloc(pending, (room = 2 * room + 64) * sizeof work);
    if (to_drop) to_drop--, dropped++;
    else pending[count++] = work;
    pthread_mutex_unlock(&lock);
}

static void on_work(struct work work) {
    if (is_enabled[work.kind]) keep(work);
}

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

#define COMMON .kind = it.kind, .start = it.start, .end = it.end, .streamId = it.stream, .correlationId = it.correlation

static union record record_of(struct work it) {
    if (it.kind == CUPTI_ACTIVITY_KIND_MEMSET) return (union record){.fill = {COMMON, .bytes = it.bytes}};
    if (it.kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        return (union record){.copy = {COMMON, .bytes = it.bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD}};
    return (union record){.kernel = {COMMON, .name = it.name, .graphId = it.graph}};
}

/* Work that has not ended stays, or if it is forced out has no times. */
CUptiResult cuptiActivityFlushAll(uint32_t is_forced) {
    pthread_mutex_lock(&lock);
    struct work *taken = pending, *end = pending + count;
    pending = NULL, count = room = 0;
    pthread_mutex_unlock(&lock);
    uint64_t shift = own_clock ? own_clock() : nanos_of(CLOCK_REALTIME), now = nanos_of(CLOCK_MONOTONIC);
    shift -= now;
    for (struct work *it = taken; it < end;) {
        uint8_t *buffer;
        size_t size, filled = 0, most;
        request(&buffer, &size, &most);
        for (; it < end && filled + sizeof(union record) <= size; it++) {
            if (it->end <= now) it->start += shift, it->end += shift;
            else if (is_forced) it->start = it->end = 0;
            else {
                keep(*it);
                continue;
            }
            *(union record *)(buffer + filled) = record_of(*it);
            filled += sizeof(union record);
        }
        complete(NULL, 0, buffer, size, filled);
    }
    free(taken);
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
