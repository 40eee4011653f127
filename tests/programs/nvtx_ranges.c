/* Every kind of NVTX range and mark, through NVIDIA's own header. */
#include "stopwatch.h"
#include <nvtx3/nvToolsExt.h>

static void *end_elsewhere(void *range) {
    nvtxNameOsThreadA(gettid(), "the thread that ends it");
    nvtxMarkW(L"wide ✓");
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("loader");
    nvtxEventAttributes_t read = {.version = NVTX_VERSION, .size = sizeof read};
    read.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    read.message.registered = nvtxDomainRegisterStringA(domain, "read");
    read.payloadType = NVTX_PAYLOAD_TYPE_INT32;
    read.payload.iValue = -7;

    nvtxRangeId_t job = nvtxRangeStartA("job");
    for (int batches = 0; batches < 10; batches++) {
        nvtxRangePushA("batch");
        nvtxDomainRangePushEx(domain, &read);
        work_for(5000000);
        nvtxDomainRangePop(domain);
        nvtxMarkA("done");
        nvtxRangePop();
    }
    /* They cross, so each pop must find its own domain's range. */
    nvtxRangePushA("short");
    read.message.registered = nvtxDomainRegisterStringA(domain, "long");
    if (nvtxDomainRangePushEx(domain, &read) != 0 || nvtxRangePop() != 0) abort();
    usleep(50000);
    if (nvtxDomainRangePop(domain) != 0) abort();

    pthread_t thread;
    pthread_create(&thread, NULL, end_elsewhere, &job);
    pthread_join(thread, NULL);
    return nvtxRangePop() >= 0;
}
