/* Uses rprof_marks.h as 0.1.0 released it, and prints its properties and its last marks. */
#include <rprof_marks.h>

#include <stdio.h>

static rprof_property till = RPROF_GROUP("till", NULL);
static rprof_property sales = RPROF_PROPERTY("sales", &till, RPROF_U32, 0, RPROF_RESET_EACH_FRAME);
static rprof_property rate = RPROF_PROPERTY("rate", NULL, RPROF_F64, 1, 0);

static void print(const rprof_mark *it, void *out) {
    fprintf(out, "%u:%s:%s:%d:%u ", it->kind, it->name, it->text, (int)it->number, it->flags);
}

int main(void) {
    rprof_set_enabled(1);
    rprof_set_thread_name("cashier");
    rprof_set_int(&sales, 0);
    for (int round = 0; round < 3; round++) {
        rprof_frame("day");
        rprof_begin("order");
        rprof_tag_int("id", -7);
        rprof_tag("user", "ann");
        uint64_t link = rprof_link_out();
        {
            RPROF_SPAN_WITH("pay", RPROF_AGGREGATE);
            rprof_link_in(link);
            rprof_instant("paid");
        }
        rprof_end_named("order");
        rprof_task *task = rprof_task_begin("delivery");
        rprof_task_enter(task);
        rprof_add_int(&sales, 2);
        rprof_task_exit(task);
        rprof_task_end(task);
    }
    rprof_log("closed");
    rprof_set(&rate, 0.5);
    rprof_add(&rate, 0.25);
    rprof_snapshot_properties();
    printf("%d ", (int)rprof_get_int(&sales));
    rprof_reset_frame_properties();
    printf("%d %g\n", (int)rprof_get_int(&sales), rprof_get(&rate));

    rprof_reset(0);
    rprof_begin_n("last of all", 4, RPROF_ROOT);
    rprof_tag("user", "bob");
    rprof_tag_int("id", 9);
    rprof_end();
    rprof_read(0, print, stdout);
}
