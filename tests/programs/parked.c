/* Threads that block before the program says that it is ready, and stay so. */
#include "stopwatch.h"

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

FRAME void wait_for_lock(void) { pthread_mutex_lock(&held); KEEP_FRAME(); }
FRAME void *locker(void *unused) { wait_for_lock(); KEEP_FRAME(); return NULL; }
FRAME void sleep_long(void) { sleep(1000); KEEP_FRAME(); }
FRAME void *sleeper(void *unused) { sleep_long(); KEEP_FRAME(); return NULL; }

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_mutex_lock(&held);
    pthread_create(&thread, NULL, locker, NULL);
    pthread_setname_np(thread, "locker");
    pthread_create(&thread, NULL, sleeper, NULL);
    pthread_setname_np(thread, "sleeper");
    usleep(50000);
    begin(argv);
    return finish();
}
