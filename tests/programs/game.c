/* 200 frames of 2 ms, each with an update and 300 log lines. Frame 100 takes 80 ms, and holds a
 * lock meanwhile that another thread wants. Two spans have the same name and tags. */
#include "stopwatch.h"

#include <rprof_marks.h>
#include <semaphore.h>

#define MILLISECOND 1000000LL

static rprof_property draws = RPROF_PROPERTY("draws", NULL, RPROF_U32, 0, RPROF_RESET_EACH_FRAME);
static rprof_property fps = RPROF_PROPERTY("fps", NULL, RPROF_U32, 60, 0);
static rprof_property loss = RPROF_PROPERTY("loss", NULL, RPROF_F64, 0, 0);
static pthread_mutex_t world = PTHREAD_MUTEX_INITIALIZER;
static sem_t should_save;

FRAME void move_things(void) { work_for(2 * MILLISECOND); KEEP_FRAME(); }
FRAME void load_map(void) { work_for(40 * MILLISECOND); KEEP_FRAME(); }
FRAME void load_sounds(void) { work_for(20 * MILLISECOND); KEEP_FRAME(); }

FRAME void rebuild_world(void) {
    pthread_mutex_lock(&world);
    sem_post(&should_save);
    work_for(80 * MILLISECOND);
    pthread_mutex_unlock(&world);
    KEEP_FRAME();
}

FRAME void save_game(void) { pthread_mutex_lock(&world); KEEP_FRAME(); }

FRAME void *saver(void *unused) {
    pthread_setname_np(pthread_self(), "saver");
    sem_wait(&should_save);
    save_game();
    work_for(10 * MILLISECOND);
    return NULL;
}

FRAME void load(void (*asset)(void)) {
    RPROF_SPAN("load");
    rprof_tag("from", "disk\none");
    asset();
}

FRAME void play_frame(int number) {
    char line[32];
    rprof_begin("update");
    rprof_tag_int("id", 1100 + number);
    number == 100 ? rebuild_world() : move_things();
    rprof_end();
    for (int at = 0; at < 300; at++) sprintf(line, "step %d.%d;", number, at), rprof_log(line);
    rprof_add_int(&draws, number == 100 ? 5000 : 106);
    rprof_set_int(&fps, number == 150 ? 10 : 60);
    rprof_set(&loss, 0.0004);
    rprof_snapshot_properties();
    rprof_reset_frame_properties();
    rprof_frame("tick");
}

int main(int argc, char **argv) {
    pthread_t thread;
    rprof_instant("started");
    begin(argv);
    pthread_create(&thread, NULL, saver, NULL);
    load(load_map);
    load(load_sounds);
    rprof_frame("tick");
    for (int number = 0; number < 200; number++) play_frame(number);
    pthread_join(thread, NULL);
    /* Stays for a live view, as long as argv[1] says. */
    usleep(budget_ns / 1000);
    return finish();
}
