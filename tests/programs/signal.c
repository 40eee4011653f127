/* Burns in a signal handler, on an alternate stack if there is an argv[2]. */
#include "workload.h"

#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t handled;

FRAME void handler(int number) {
    burn();
    handled = 1;
}

FRAME void interrupted(void) {
    ualarm(500, 0);
    while (!handled) {}
}

int main(int argc, char **argv) {
    stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    sigaltstack(&alternate, NULL);
    struct sigaction action = {.sa_handler = handler, .sa_flags = argc > 2 ? SA_ONSTACK : 0};
    sigaction(SIGALRM, &action, NULL);
    begin(argv);
    interrupted();
    return finish();
}
