/* Serves argv[1] requests inside marks, of which each fiftieth is slow, and prints its own timings. */
#include "stopwatch.h"

#include <rprof_marks.h>
#include <stdint.h>

#define MILLISECOND 1000000LL

static rprof_property queue = RPROF_GROUP("queue", NULL);
static rprof_property served = RPROF_PROPERTY("served", &queue, RPROF_U32, 0, 0);
static rprof_property balance = RPROF_PROPERTY("balance", NULL, RPROF_S64, -5, RPROF_RESET_EACH_FRAME);
static int handover[2];

FRAME void parse(void) { work_for(2 * MILLISECOND); KEEP_FRAME(); }
FRAME void slow_path(void) { work_for(40 * MILLISECOND); KEEP_FRAME(); }
FRAME void nap(void) { usleep(1000); KEEP_FRAME(); }
FRAME void unmarked(void) { work_for(MILLISECOND); KEEP_FRAME(); }

FRAME void serve(int id, uint64_t link) {
    long long began = clock_ns(CLOCK_MONOTONIC);
    rprof_begin("request");
    rprof_link_in(link);
    rprof_tag_int("id", id);
    rprof_tag("user", "<b>ann");
    {
        RPROF_SPAN("parse");
        parse();
    }
    if (id % 50 == 49) {
        rprof_instant("cache miss");
        slow_path();
    }
    nap();
    rprof_end();
    printf("request_ns %lld\n", clock_ns(CLOCK_MONOTONIC) - began);
}

FRAME void *worker(void *unused) {
    uint64_t link;
    rprof_set_thread_name("a worker with a long name");
    rprof_frame("tick");
    for (int id = 0; read(handover[0], &link, sizeof link) > 0; id++) {
        serve(id, link);
        unmarked();
        rprof_add_int(&served, 1);
        rprof_add_int(&balance, -2);
        rprof_snapshot_properties();
        rprof_reset_frame_properties();
        rprof_frame("tick");
    }
    rprof_log("all served\nbye");
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    /* A recorder that comes later finds the library started. */
    rprof_instant("started");
    begin(argv);
    if (pipe(handover)) abort();
    pthread_create(&thread, NULL, worker, NULL);
    for (int id = 0; id < atoi(argv[1]); id++) {
        RPROF_SPAN("accept");
        uint64_t link = rprof_link_out();
        if (write(handover[1], &link, sizeof link) < 0) abort();
    }
    close(handover[1]);
    pthread_join(thread, NULL);
    return finish();
}
