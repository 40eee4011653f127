/* Does what each line of its input says, and answers "done". */
#include "calls.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>

FRAME void tick(void) { KEEP_FRAME(); }
FRAME void wait_a_moment(void) { spin_for(1000000); }
FRAME long add_up(long count) { long sum = 0; while (count--) sum += count, tick(); return sum; }

__attribute__((target_clones("avx2", "default"))) double blend(const double *values) {
    return values[0] * values[1];
}

int main(int argc, char **argv) {
    char word[64];
    long count;
    for (puts("ready"), fflush(stdout); scanf("%63s %ld", word, &count) == 2; puts("done"), fflush(stdout)) {
        if (!strcmp(word, "tick")) add_up(count);
        if (!strcmp(word, "wait")) while (count--) wait_a_moment();
        if (!strcmp(word, "busy"))
            for (long long until = clock_ns(CLOCK_MONOTONIC) + count * 1000000; clock_ns(CLOCK_MONOTONIC) < until;) add_up(100);
        if (!strcmp(word, "fork")) fork() ? wait(0) : (add_up(count), _exit(0), 0);
        if (!strcmp(word, "blend")) {
            double (*volatile chosen)(const double *) = blend;
            char *(*volatile search)(const char *, const char *) = strpbrk;
            while (count--) chosen((double[]){1, 2}), search(word, "xd");
        }
#ifdef LOADS
        if (!strcmp(word, "load")) {
            void (*plugged)(void) = dlsym(dlopen("./libplugged.so", RTLD_NOW), "plugged");
            while (count--) plugged();
        }
        if (!strcmp(word, "unload")) while (count--) {
            void *library = dlopen("./libplugged.so", RTLD_NOW | RTLD_NOLOAD);
            if (library) dlclose(library), dlclose(library);
        }
#endif
    }
}
