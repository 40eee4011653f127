/* A program written for Remotery, in C that is also C++. argv[1] is its port. It prints what its
 * callbacks are given, and with a second argument serves until its console says "quit". */
#define RMT_USE_OPENGL 1
#define RMT_USE_VULKAN 1
#include <Remotery.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

rmt_PropertyDefine_Group(Game, "The game");
rmt_PropertyDefine_U32(Draws, 0, FrameReset, "Draw calls", &Game);
rmt_PropertyDefine_S64(Debt, -1, NoFlags, "Owed", &Game);
rmt_PropertyDefine_F32(Speed, 1.5f, NoFlags, "Metres a second");
rmt_PropertyDefine_Bool(Untouched, RMT_TRUE, NoFlags, "Never set");

static int allocations, has_quit;

static void *allocate(void *context, rmtU32 bytes) { return ++*(int *)context, malloc(bytes); }
static void release(void *context, void *memory) { --*(int *)context, free(memory); }
static void obey(const char *text, void *context) { __atomic_store_n((int *)context, !strcmp(text, "quit"), __ATOMIC_RELAXED); }

#if RMT_ENABLED
static void print_sample(rmtSample *sample) {
    rmtSampleIterator children;
    printf("%s*%u(", rmt_SampleGetName(sample), rmt_SampleGetCallCount(sample));
    rmt_IterateChildren(&children, sample);
    while (rmt_IterateNext(&children)) print_sample(children.sample);
    printf(")");
}

static void print_tree(void *context, rmtSampleTree *tree) {
    flockfile(stdout);
    printf("tree %s: ", rmt_SampleTreeGetThreadName(tree));
    print_sample(rmt_SampleTreeGetRootSample(tree));
    puts("");
    funlockfile(stdout);
}

static void print_property(void *context, rmtProperty *property) {
    rmtPropertyIterator children;
    flockfile(stdout);
    printf("%s:%d(", rmt_PropertyGetName(property), (int)rmt_PropertyGetType(property));
    if (property == &Draws) printf("%u", rmt_PropertyGetValue(property).U32);
    rmt_PropertyIterateChildren(&children, property);
    while (rmt_PropertyIterateNext(&children)) print_property(property, children.property);
    printf(context ? ")" : ")\n");
    funlockfile(stdout);
}
#endif

static void descend(int depth) {
    rmt_BeginCPUSample(descend, RMTSF_Recursive);
    if (depth > 1) descend(depth - 1);
    rmt_EndCPUSample();
}

static void frame(void) {
    rmt_BeginCPUSample(frame, RMTSF_Root);
    for (int call = 0; call < 3; call++) {
        rmt_BeginCPUSample(update, RMTSF_Aggregate);
        usleep(2000);
        rmt_EndCPUSample();
        rmt_BeginCPUSampleDynamic("draw", RMTSF_None);
        rmt_PropertyAdd_U32(Draws, 2);
        rmt_EndCPUSample();
    }
    descend(4);
    rmt_BeginCPUSample(load, RMTSF_SendOnClose);
    rmt_EndCPUSample();
    rmt_BeginOpenGLSample(shadows);
    rmt_EndOpenGLSample();
    rmt_BeginVulkanSample(NULL, NULL, sky);
    rmt_EndVulkanSample();
    rmt_EndCPUSample();
    rmt_PropertySet_S64(Debt, -42);
    rmt_PropertySet_F32(Speed, 2.5f);
    (void)rmt_PropertySnapshotAll();
    rmt_PropertyFrameResetAll();
    (void)rmt_MarkFrame();
}

int main(int argc, char **argv) {
    Remotery *rmt = NULL;
    rmtSettings *settings = rmt_Settings();
    if (settings) {
        settings->port = (rmtU16)atoi(argv[1]);
        settings->limit_connections_to_localhost = RMT_TRUE;
        settings->logPath = ".";
        settings->malloc = allocate, settings->free = release, settings->mm_context = &allocations;
        settings->input_handler = obey, settings->input_handler_context = &has_quit;
#if RMT_ENABLED
        if (argc == 2) settings->sampletree_handler = print_tree, settings->snapshot_callback = print_property;
#endif
    }
    printf("before %d\n", (int)rmt_MarkFrame());
    /* The second instance meets hashes and properties that the first one registered. */
    for (int instance = 0; instance < (argc == 2 ? 2 : 1); instance++) {
        rmtError error = rmt_CreateGlobalInstance(&rmt);
#if RMT_ENABLED
        if (error) return printf("error %d: %s\n", (int)error, rmt_GetLastErrorMessage()), 1;
#endif
        printf("allocations %d\n", allocations + (int)error), fflush(stdout);
        rmt_SetCurrentThreadName("<main>");
        rmt_EndCPUSample();
        rmt_LogText("one\n\ntwo\n");
        do frame();
        while (argc > 2 && !__atomic_load_n(&has_quit, __ATOMIC_RELAXED));
        rmt_DestroyGlobalInstance(rmt);
    }
    printf("allocations %d\n", allocations + (rmt == NULL && settings));
    return 0;
}
