/* Calls a server thread over loopback TCP, from two callers of the same depth. Thousands of fast
 * calls surround each slow one, which takes argv[2] milliseconds. */
#include "stopwatch.h"
#include <netinet/in.h>

static int client, listener, slow_us;

FRAME void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "server");
    char is_slow;
    for (int peer = accept(listener, NULL, NULL); read(peer, &is_slow, 1) == 1;) {
        if (is_slow) usleep(slow_us);
        if (write(peer, &is_slow, 1) != 1) abort();
    }
    return NULL;
}

FRAME void call(char is_slow) {
    if (write(client, &is_slow, 1) != 1 || read(client, &is_slow, 1) != 1) abort();
}
FRAME void fast_call(void) { call(0); KEEP_FRAME(); }
FRAME void slow_call(void) { call(1); KEEP_FRAME(); }

int main(int argc, char **argv) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    pthread_t server;
    slow_us = 1000 * atoi(argv[2]);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, length) || listen(listener, 1) ||
        getsockname(listener, &address, &length) || connect(client, &address, length)) abort();
    pthread_create(&server, NULL, serve, NULL);
    begin(argv);
    for (long long end = clock_ns(CLOCK_MONOTONIC) + budget_ns; clock_ns(CLOCK_MONOTONIC) < end;) {
        for (int i = 0; i < 3000; i++) fast_call();
        long long before = blocked_ns();
        slow_call();
        printf("slow_call %lld\n", blocked_ns() - before);
    }
    return finish();
}
