/* Spends its time in functions that glibc knows by other names than its callers do. */
#include "workload.h"

#include <fcntl.h>

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) {
        for (int i = 0; i < 100; i++) {
            void *volatile block = malloc(5000);
            free(block);
        }
        int null = open("/dev/null", O_WRONLY);
        for (int i = 0; i < 10; i++)
            if (write(null, "", 1) != 1) return 1;
        fclose(fdopen(null, "w"));
    }
    return finish();
}
