/* Kernels that CUPTI does not report soon, or at all. argv[2] says why:
 *
 *   busy      the stream is never empty, and this goes on for argv[1] milliseconds
 *   threads   another thread's kernel outlasts the process, while this one's are reported
 *   takeover  it uses CUPTI as PyTorch's profiler does
 *
 * The GPU is idle during `while_idle`, and busy during `while_busy`. */
#include "cuda_setup.h"
#include <cupti.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>

#define CUPTI(name) ((typeof(name) *)dlsym(dlopen("libcupti.so.13", RTLD_LAZY), #name))

FRAME static void while_idle(void) { work_for(50 * MILLIS); }
FRAME static void while_busy(void) { work_for(50 * MILLIS); }

static void lend(uint8_t **buffer, size_t *size, size_t *most) { *buffer = malloc(*size = 1 << 20), *most = 0; }
static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) { free(buffer); }

static void *launch_long_kernel(void *unused) {
    CUstream own;
    CHECK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    CHECK(cuLaunchKernel(reduce, 1, 1, 1, 1, 1, 1, 0, own, (void *[]){&(long long){60000 * MILLIS}}, NULL));
    return NULL;
}

int main(int count, char **argv) {
    start_cuda();
    begin(argv);
    if (!strcmp(argv[2], "busy")) {
        long long start = clock_ns(CLOCK_MONOTONIC);
        launch(matmul, 50 * MILLIS, 1);
        for (long long due = start + 50 * MILLIS; due < start + budget_ns; due += 50 * MILLIS) {
            launch(matmul, 50 * MILLIS, 1);
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        }
        return finish();
    }
    while_idle();
    launch(step, MILLIS, 1);
    usleep(400000);
    if (!strcmp(argv[2], "threads")) {
        pthread_t thread;
        pthread_create(&thread, NULL, launch_long_kernel, NULL);
        pthread_join(thread, NULL);
        while_busy();
        launch(step, MILLIS, 1);
        usleep(400000);
        raise(SIGKILL);
    }
    CUPTI(cuptiActivityRegisterCallbacks)(lend, take_back);
    launch(step, MILLIS, 1);
    CHECK(cuStreamSynchronize(stream));
    CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    launch(matmul, 300 * MILLIS, 2);
    while_busy();
    CHECK(cuStreamSynchronize(stream));
    return finish();
}
