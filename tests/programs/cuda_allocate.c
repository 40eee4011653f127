/* Allocates and frees GPU memory for argv[1] milliseconds. Each call needs the driver's lock. */
#include "cuda_setup.h"

int main(int count, char **argv) {
    long long pairs = 0;
    start_cuda();
    begin(argv);
    for (long long end = clock_ns(CLOCK_MONOTONIC) + budget_ns; clock_ns(CLOCK_MONOTONIC) < end; pairs++) {
        CUdeviceptr memory;
        CHECK(cuMemAlloc(&memory, 16 << 20));
        CHECK(cuMemFree(memory));
    }
    printf("pairs %lld\n", pairs);
    return finish();
}
