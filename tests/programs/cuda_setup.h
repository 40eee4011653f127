/* Starts the CUDA driver, with kernels that each spin for as many nanoseconds as they are given. */
#pragma once
#include "stopwatch.h"
#include <cuda.h>

#define MILLIS 1000000LL
#define CHECK(call) \
    for (CUresult status = call; status;) fprintf(stderr, "%s: status %d\n", #call, status), exit(1)

#define SPINNER(name)                                                                          \
    ".visible .entry " name "(.param .u64 nanos) { .reg .u64 now, end; .reg .pred is_early;\n" \
    "ld.param.u64 end, [nanos]; mov.u64 now, %globaltimer; add.u64 end, end, now;\n"           \
    "again: mov.u64 now, %globaltimer; setp.lt.u64 is_early, now, end; @is_early bra again; ret; }\n"

static CUcontext context;
static CUstream stream;
static CUfunction matmul, reduce, step;

static void start_cuda(void) {
    CUmodule module;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuModuleLoadData(&module, ".version 6.0\n.target sm_50\n.address_size 64\n" SPINNER("_Z6matmulm")
                                        SPINNER("reduce") SPINNER("step")));
    CHECK(cuModuleGetFunction(&matmul, module, "_Z6matmulm"));
    CHECK(cuModuleGetFunction(&reduce, module, "reduce"));
    CHECK(cuModuleGetFunction(&step, module, "step"));
}

static inline __attribute__((always_inline)) void launch(CUfunction kernel, long long nanos, int times) {
    while (times--) CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&nanos}, NULL));
}
