/* Known GPU work from known functions. It runs on a real driver, and on the double.
 * argv[1] is the milliseconds of each of the 20 matmuls. */
#include "cuda_setup.h"
#include <signal.h>
#include <nvtx3/nvToolsExt.h>

FRAME static void train(void) {
    CUevent before, after;
    float millis;
    CHECK(cuEventCreate(&before, 0));
    CHECK(cuEventCreate(&after, 0));
    nvtxRangePushA("epoch");
    CHECK(cuEventRecord(before, stream));
    launch(matmul, budget_ns, 20);
    CHECK(cuEventRecord(after, stream));
    CHECK(cuStreamSynchronize(stream));
    nvtxRangePop();
    CHECK(cuEventElapsedTime(&millis, before, after));
    printf("events_ns %.0f\n", millis * 1e6);
}

FRAME static void upload(void) {
    static char batch[1000000];
    CUdeviceptr memory;
    CHECK(cuMemAlloc(&memory, sizeof batch));
    for (int copies = 0; copies < 3; copies++) CHECK(cuMemcpyHtoD(memory, batch, sizeof batch));
}

FRAME static CUgraphExec capture(void) {
    CUgraph graph;
    CUgraphExec ready;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(step, MILLIS, 3);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&ready, graph, 0));
    return ready;
}

FRAME static void replay(CUgraphExec graph) {
    for (int runs = 0; runs < 4; runs++) CHECK(cuGraphLaunch(graph, stream));
    CHECK(cuStreamSynchronize(stream));
}

FRAME static void load_data(void) {
    nvtxRangePushA("loading");
    work_for(100 * MILLIS);
    nvtxRangePop();
}

FRAME static void await_disk(void) {
    usleep(50000);
    KEEP_FRAME();
}

FRAME static void overlap(void) { work_for(30 * MILLIS); }

FRAME static void evaluate(void) {
    launch(reduce, 20 * MILLIS, 10);
    overlap();
    if (getenv("CRASH")) raise(SIGKILL);
    CHECK(cuStreamSynchronize(stream));
}

int main(int count, char **argv) {
    start_cuda();
    begin(argv);
    upload();
    train();
    load_data();
    await_disk();
    replay(capture());
    /* Until the graph's records are flushed: a lost launch of it would count as one, not three. */
    if (getenv("CRASH")) usleep(300000);
    evaluate();
    return finish();
}
