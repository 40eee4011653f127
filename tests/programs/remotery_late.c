/* Makes a tree that is larger than Remotery's queue, in a handler at exit. argv[1] is its port. */
#include <Remotery.h>

#include <stdio.h>
#include <stdlib.h>

static Remotery *rmt;

static void count_children(void *context, rmtSampleTree *tree) {
    rmtSampleIterator children;
    int count = 0;
    rmt_IterateChildren(&children, rmt_SampleTreeGetRootSample(tree));
    while (rmt_IterateNext(&children)) count++;
    printf("%d ", count);
}

static void make_tree(int children) {
    rmt_BeginCPUSample(root, 0);
    for (int child = 0; child < children; child++) {
        rmt_BeginCPUSample(child, 0);
        rmt_EndCPUSample();
    }
    rmt_EndCPUSample();
}

static void last(void) {
    make_tree(30000);
    make_tree(2);
    rmt_DestroyGlobalInstance(rmt);
}

int main(int argc, char **argv) {
    rmt_Settings()->port = (rmtU16)atoi(argv[1]);
    rmt_Settings()->limit_connections_to_localhost = RMT_TRUE;
    rmt_Settings()->sampletree_handler = count_children;
    if (rmt_CreateGlobalInstance(&rmt)) return 1;
    make_tree(1);
    return atexit(last);
}
