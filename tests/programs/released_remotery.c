/* Uses Remotery.h as 0.1.0 released it, and prints what its callbacks are given. */
#include <Remotery.h>

#include <stdio.h>

rmt_PropertyDefine_Group(Till, "The till");
rmt_PropertyDefine_U32(Sales, 0, FrameReset, "Sales today", &Till);

static void print_tree(void *out, rmtSampleTree *tree) {
    rmtSample *root = rmt_SampleTreeGetRootSample(tree);
    rmtSampleIterator child;
    rmt_IterateChildren(&child, root);
    while (rmt_IterateNext(&child))
        fprintf(out, "%s: %s %s*%u\n", rmt_SampleTreeGetThreadName(tree), rmt_SampleGetName(root),
                rmt_SampleGetName(child.sample), rmt_SampleGetCallCount(child.sample));
}

/* The fields are read directly, because their places are part of the interface. */
static void print_properties(void *out, rmtProperty *root) {
    rmtProperty *group = root->firstChild, *first = group->firstChild;
    fprintf(out, "%s: %s=%u\n", group->name, first->name, rmt_PropertyGetValue(first).U32);
}

int main(void) {
    Remotery *instance;
    rmtSettings *settings = rmt_Settings();
    printf("port %d\n", settings->port);
    settings->port = 0;
    settings->limit_connections_to_localhost = RMT_TRUE;
    settings->sampletree_handler = print_tree, settings->sampletree_context = stdout;
    settings->snapshot_callback = print_properties, settings->snapshot_context = stdout;
    if (rmt_CreateGlobalInstance(&instance)) return puts(rmt_GetLastErrorMessage()), 1;

    rmt_SetCurrentThreadName("cashier");
    rmt_BeginCPUSample(order, RMTSF_Root);
    for (int round = 0; round < 3; round++) {
        rmt_BeginCPUSample(pay, RMTSF_Aggregate);
        rmt_PropertyAdd_U32(Sales, 2);
        rmt_EndCPUSample();
    }
    rmt_EndCPUSample();
    rmt_LogText("closed");
    if (rmt_PropertySnapshotAll() || rmt_MarkFrame()) return 1;
    rmt_DestroyGlobalInstance(instance);
}
