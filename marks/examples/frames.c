/* A game loop in which every fiftieth frame is slow.
 *
 *     cargo build --release -p rprof-marks-c
 *     cc -O2 -Imarks/include marks/examples/frames.c target/release/librprof_marks.a -o frames
 *     rprof record --sudo -- ./frames
 *     rprof report profile.rprof --view frames
 */
#include <rprof_marks.h>

static rprof_property bodies = RPROF_PROPERTY("bodies", NULL, RPROF_U32, 0, RPROF_RESET_EACH_FRAME);
static volatile double energy;

static void simulate(int count) {
    RPROF_SPAN("simulate");
    rprof_tag_int("bodies", count);
    rprof_add_int(&bodies, count);
    for (int pair = 0; pair < count * count; pair++) energy += 1.0 / (pair + 1);
}

static void draw(void) {
    RPROF_SPAN("draw");
    for (int pixel = 0; pixel < 640 * 480; pixel++) energy += pixel % 7;
}

int main(void) {
    rprof_frame("frame");
    for (int frame = 1; frame <= 500; frame++) {
        simulate(frame % 50 ? 700 : 3000);
        draw();
        rprof_snapshot_properties();
        rprof_reset_frame_properties();
        rprof_frame("frame");
    }
    return 0;
}
