/* Tells the double of NVML that the GPU is busy while it feeds it, and idle while it does not. */
#include "stopwatch.h"
#include <fcntl.h>
#include <rprof_marks.h>

static void set_utilisation(const char *two_digits) {
    int file = open("gpu_busy", O_WRONLY);
    if (write(file, two_digits, 2) != 2) abort();
    close(file);
}

FRAME static void feed_gpu(void) { work_for(300000000); }
FRAME static void load_data(void) { work_for(300000000); }

FRAME static void await_disk(void) {
    usleep(200000);
    KEEP_FRAME();
}

int main(void) {
    set_utilisation("90");
    rprof_begin("feeding");
    feed_gpu();
    rprof_end();
    set_utilisation("02");
    rprof_begin("starved");
    load_data();
    await_disk();
    rprof_end();
    set_utilisation("90");
    feed_gpu();
}
