/* Spends its time in the C library's printf, which has jump tables and calls that never return. */
#include "workload.h"

FRAME void format_prices(void) {
    char text[64];
    for (int i = 0; i < 1000; i++) snprintf(text, sizeof text, "%d %s %.2f", i, "apples", i / 7.0);
}

int main(int argc, char **argv) {
    begin(argv);
    while (used_ns() < budget_ns) format_prices();
    return finish();
}
