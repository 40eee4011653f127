/* Runs libraries argv[2] and argv[3] in turn, argv[4] times in all, at one address. */
#include "workload.h"

#include <dlfcn.h>

static void *first_address;

static inline __attribute__((always_inline)) void use(const char *path, long long until_ns) {
    void *library = dlopen(path, RTLD_NOW);
    void (*run)(void) = dlsym(library, "run");
    if (!first_address) first_address = run;
    if (!run || run != first_address) abort();
    while (used_ns() < until_ns) run();
    dlclose(library);
}

FRAME void use_first(const char *path, long long until_ns) { use(path, until_ns); KEEP_FRAME(); }
FRAME void use_second(const char *path, long long until_ns) { use(path, until_ns); KEEP_FRAME(); }

int main(int argc, char **argv) {
    int turns = atoi(argv[4]);
    begin(argv);
    for (int turn = 1; turn <= turns; turn += 2) {
        use_first(argv[2], budget_ns * turn / turns);
        use_second(argv[3], budget_ns * (turn + 1) / turns);
    }
    return finish();
}
