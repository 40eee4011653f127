/* One set of names for the spans of rprof_marks.h and, with -DREMOTERY, those of Remotery.h. */
#pragma once
#include "stopwatch.h"
#include <string.h>

#define CHECK(it) ((it) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #it), exit(1)))

#ifdef REMOTERY
#define RMT_USE_OPENGL 1
#define RMT_USE_VULKAN 1
#include <Remotery.h>

static Remotery *remotery;
static int trees_of_type[RMT_SampleType_Count];

static void count_tree(void *unused, rmtSampleTree *tree) {
    trees_of_type[rmt_SampleGetType(rmt_SampleTreeGetRootSample(tree))]++;
}

static inline void start_profiling(void) {
    rmtSettings *settings = rmt_Settings();
    settings->port = 0;
    settings->limit_connections_to_localhost = 1;
    settings->logPath = getenv("TRACE_IN");
    settings->sampletree_handler = count_tree;
    CHECK(rmt_CreateGlobalInstance(&remotery) == RMT_ERROR_NONE);
    rmt_SetCurrentThreadName("main");
}

static inline void stop_profiling(void) {
    rmt_DestroyGlobalInstance(remotery);
    printf("opengl_trees %d\nvulkan_trees %d\n", trees_of_type[RMT_SampleType_OpenGL],
           trees_of_type[RMT_SampleType_Vulkan]);
}

#define cpu_begin(name) rmt_BeginCPUSampleDynamic(name, 0)
#define cpu_end() rmt_EndCPUSample()
#else
#include <rprof_marks.h>

static inline void start_profiling(void) { rprof_set_enabled(1); }
static inline void stop_profiling(void) {}

#define cpu_begin rprof_begin
#define cpu_end rprof_end
#endif

/* What the CPU does while the GPU has nothing to do. */
FRAME __attribute__((unused)) static void think(void) { work_for(10000000); }

#define COST_FRAMES 400
#define COST_TREES 20
#define COST_TREE_SPANS 10
#define COST_SPANS (COST_TREES * COST_TREE_SPANS)

/* For the benchmark. Frames with spans and frames with bare queries take turns, and each returns the
 * nanoseconds that it took this thread. The first ones only warm up. */
static inline void print_costs(long long (*frame)(int is_bare)) {
    long long sums[2] = {0};
    for (int at = -COST_FRAMES / 4; at < COST_FRAMES; at++)
        for (int is_bare = 0; is_bare < 2; is_bare++) sums[is_bare] += frame(is_bare) * (at >= 0);
    printf("span %lld\nbare %lld\n", sums[0] / (COST_FRAMES * COST_SPANS),
           sums[1] / (COST_FRAMES * COST_SPANS));
}
