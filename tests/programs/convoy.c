/* Four readers queue for a lock behind one holder, so they mostly wake each other. A consumer
 * waits on a pipe for a relay, which waits on another for a producer. */
#include "stopwatch.h"

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static int to_relay[2], to_consumer[2];

FRAME void hold(int microseconds) {
    pthread_mutex_lock(&cache);
    usleep(microseconds);
    pthread_mutex_unlock(&cache);
    KEEP_FRAME();
}
FRAME void rebuild(void) { hold(200000); KEEP_FRAME(); }
FRAME void look_up(void) { hold(500); KEEP_FRAME(); }
FRAME void put(int *ends) { if (write(ends[1], "", 1) != 1) abort(); }
FRAME void take(int *ends) { char byte; if (read(ends[0], &byte, 1) != 1) abort(); }

#define THREAD(name, turn) \
    FRAME void *name(void *unused) { for (pthread_setname_np(pthread_self(), #name);;) { turn; } }
THREAD(holder, rebuild(); usleep(50000))
THREAD(reader, look_up(); usleep(10000))
THREAD(producer, usleep(50000); put(to_relay))
THREAD(relay, take(to_relay); put(to_consumer))
THREAD(consumer, take(to_consumer))

int main(int argc, char **argv) {
    void *(*threads[])(void *) = {holder, reader, reader, reader, reader, consumer, relay, producer};
    pthread_t thread;
    if (pipe(to_relay) || pipe(to_consumer)) abort();
    for (int i = 0; i < 8; i++) pthread_create(&thread, NULL, threads[i], NULL);
    usleep(atoi(argv[1]) * 1000);
}
