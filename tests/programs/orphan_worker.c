/* The main thread exits before it says that it is ready, and a worker burns. */
#include "workload.h"

#include <pthread.h>

static pthread_t main_thread;

FRAME void *worker(void *argv) {
    pthread_join(main_thread, NULL);
    begin(argv);
    burn();
    exit(finish());
}

int main(int argc, char **argv) {
    pthread_t thread;
    main_thread = pthread_self();
    pthread_create(&thread, NULL, worker, argv);
    pthread_exit(NULL);
}
