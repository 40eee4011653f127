/* Launches 100,000 kernels a second for argv[1] milliseconds, half from each of two functions.
 * With a second argument, one half goes through the runtime, and it pauses after the first hundred
 * while the kernel is given the rules to unwind them. */
#include "cuda_setup.h"
#include <cuda_runtime_api.h>

/* As the code that nvcc leaves on the host for a kernel. */
FRAME void scale(long long nanos) {
    cudaLaunchKernel(scale, (dim3){1, 1, 1}, (dim3){1, 1, 1}, (void *[]){&nanos}, 0, stream);
    KEEP_FRAME();
}

FRAME static void forward(int has_runtime) {
    if (!has_runtime) launch(step, 1000, 50);
    for (int left = 50 * has_runtime; left; left--) scale(1000);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t) __attribute__((weak));

FRAME static void backward(int has_runtime) {
    launch(reduce, 1000, 50 - 10 * has_runtime);
    for (int left = 10 * has_runtime; left; left--)
        __cudaLaunchKernel(NULL, (dim3){1, 1, 1}, (dim3){1, 1, 1}, (void *[]){&(long long){1000}}, 0, stream);
    KEEP_FRAME();
}

int main(int count, char **argv) {
    start_cuda();
    begin(argv);
    long long start = clock_ns(CLOCK_MONOTONIC);
    for (long long due = start; due < start + budget_ns; due += MILLIS) {
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        forward(count > 2);
        backward(count > 2);
        if (count > 2 && due == start) usleep(200000);
    }
    CHECK(cuStreamSynchronize(stream));
    printf("wall_ns %lld\n", clock_ns(CLOCK_MONOTONIC) - start);
    return finish();
}
