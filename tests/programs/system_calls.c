/* Spends its time in the kernel, reading /dev/zero. */
#include "workload.h"

#include <fcntl.h>

FRAME void read_zeros(void) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    while (used_ns() < budget_ns && read(zeros, buffer, sizeof buffer) > 0) {}
}

int main(int argc, char **argv) {
    begin(argv);
    read_zeros();
    return finish();
}
