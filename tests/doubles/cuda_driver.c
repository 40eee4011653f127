/* Stands in for libcuda.so.1. Each stream does its work in order, as time passes: a kernel takes as
 * many nanoseconds as its first parameter says, and a copy or a fill one for each byte.
 *
 *   DOUBLE_VERSION  its version of CUDA, as in 12040; 0 makes it the toolkit's stub
 *   DOUBLE_OVERLAP  a kernel starts this many nanoseconds before the last has ended, as on Hopper */
#include "gpu_model.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define TRACED(id, ...)                                                                         \
    double_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##id, #id, CUPTI_API_ENTER); \
    __VA_ARGS__;                                                                                \
    double_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##id, #id, CUPTI_API_EXIT);  \
    return CUDA_SUCCESS

struct CUgraph_st {
    int count;
    struct work nodes[16];
};

struct CUstream_st {
    uint32_t id;
    uint64_t busy_until;
    CUgraph capture;
};

struct CUevent_st {
    uint64_t time;
};

struct tool double_tool;
static uint64_t overlap;
static struct CUstream_st usual_stream = {.id = 7};
static atomic_uint last_correlation, streams_made;
static _Thread_local uint32_t correlation, depth;
static _Thread_local CUcontext current;

void double_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name, CUpti_ApiCallbackSite site) {
    if (site == CUPTI_API_EXIT) depth--;
    else if (depth++ == 0) correlation = ++last_correlation;
    CUpti_CallbackData data = {.callbackSite = site, .functionName = name, .correlationId = correlation};
    if (double_tool.on_call) double_tool.on_call(domain, id, &data);
}

static CUstream of(CUstream stream) { return stream ? stream : &usual_stream; }

static uint64_t next_free(CUstream stream) {
    uint64_t now = nanos_of(CLOCK_MONOTONIC);
    return of(stream)->busy_until > now ? of(stream)->busy_until : now;
}

/* Its end is its length until it has been given a start. */
static void enqueue(CUstream stream, struct work work) {
    CUgraph graph = of(stream)->capture;
    if (graph) {
        work.graph = 1;
        graph->nodes[graph->count++] = work;
        return;
    }
    work.start = next_free(stream);
    if (work.start == of(stream)->busy_until) work.start -= overlap;
    of(stream)->busy_until = work.end += work.start;
    work.correlation = correlation;
    work.stream = of(stream)->id;
    if (double_tool.on_work) double_tool.on_work(work);
}

CUresult cuDriverGetVersion(int *version) {
    *version = getenv("DOUBLE_VERSION") ? atoi(getenv("DOUBLE_VERSION")) : CUDA_VERSION;
    return *version ? CUDA_SUCCESS : CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuInit(unsigned flags) {
    overlap = atoi(getenv("DOUBLE_OVERLAP") ?: "0");
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (!path) return CUDA_SUCCESS;
    int (*initialise)(void) = dlsym(dlopen(path, RTLD_NOW), "InitializeInjection");
    return initialise() == 1 ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

#define GIVE(place, ...)   \
    place = __VA_ARGS__; \
    return CUDA_SUCCESS

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { GIVE(*context, (CUcontext)&usual_stream); }
CUresult cuCtxSetCurrent(CUcontext context) { GIVE(current, context); }
CUresult cuCtxGetCurrent(CUcontext *context) { GIVE(*context, current); }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { GIVE(*module, (CUmodule)image); }
CUresult cuModuleGetFunction(CUfunction *it, CUmodule module, const char *name) { GIVE(*it, (CUfunction)strdup(name)); }
CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes) { GIVE(*memory, 0x1000); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    *stream = calloc(1, sizeof **stream);
    GIVE((*stream)->id, 13 + streams_made++);
}

CUresult cuStreamSynchronize(CUstream stream) {
    struct timespec until = {of(stream)->busy_until / 1000000000, of(stream)->busy_until % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {}
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned wide, unsigned high,
                        unsigned deep, unsigned shared, CUstream stream, void **parameters, void **extra) {
    struct work work = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, (char *)function, .end = *(uint64_t *)*parameters};
    TRACED(cuLaunchKernel, enqueue(stream, work));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    struct work work = {CUPTI_ACTIVITY_KIND_MEMCPY, .end = bytes, .bytes = bytes};
    TRACED(cuMemcpyHtoD_v2, enqueue(NULL, work), cuStreamSynchronize(NULL));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    struct work work = {CUPTI_ACTIVITY_KIND_MEMSET, .end = bytes, .bytes = bytes};
    TRACED(cuMemsetD8Async, enqueue(stream, work));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    GIVE(stream->capture, calloc(1, sizeof *stream->capture));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    GIVE(*status, of(stream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = stream->capture;
    GIVE(stream->capture, NULL);
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
    GIVE(*ready, (CUgraphExec)graph);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    CUgraph graph = (CUgraph)ready;
    TRACED(cuGraphLaunch, for (int at = 0; at < graph->count; at++) enqueue(stream, graph->nodes[at]));
}

/* There is no function that waits for an event, so nothing can call one. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    GIVE(*event, calloc(1, sizeof **event));
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    if (of(stream)->capture) abort();
    GIVE(event->time, next_free(stream));
}

CUresult cuEventQuery(CUevent event) {
    return event->time > nanos_of(CLOCK_MONOTONIC) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *millis, CUevent first, CUevent second) {
    if (cuEventQuery(first) || cuEventQuery(second)) return CUDA_ERROR_NOT_READY;
    GIVE(*millis, (int64_t)(second->time - first->time) / 1e6);
}

/* The driver keeps the older name of a function that the header has renamed. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *, CUevent, CUevent) __attribute__((alias("cuEventElapsedTime_v2")));
