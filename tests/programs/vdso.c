/* Spends its time reading the clock in the vDSO. */
#include "workload.h"

FRAME void read_clock(void) {
    struct timespec now;
    for (int i = 0; i < 100000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) read_clock();
    return finish();
}
