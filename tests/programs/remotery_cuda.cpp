/* Remotery's CUDA samples: ten frames of 8 ms on the GPU, which the CPU runs far ahead of. */
#define RMT_USE_CUDA 1
#include <Remotery.h>
#include <cuda.h>
#include <time.h>

static void spin(const char *name, unsigned long nanos) {
    CUfunction kernel;
    void *parameters[] = {&nanos};
    cuModuleGetFunction(&kernel, nullptr, name);
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr);
}

int main() {
    Remotery *instance;
    rmt_Settings()->port = 0;
    rmt_Settings()->limit_connections_to_localhost = RMT_TRUE;
    rmt_Settings()->logPath = ".";
    if (rmt_CreateGlobalInstance(&instance)) return 1;
    rmt_SetCurrentThreadName("render");
    rmtCUDABind binding = {nullptr,
                           (void *)cuCtxSetCurrent,
                           (void *)cuCtxGetCurrent,
                           (void *)cuEventCreate,
                           (void *)cuEventDestroy,
                           (void *)cuEventRecord,
                           (void *)cuEventQuery,
                           (void *)cuEventElapsedTime};
    /* It is bound, and never made current. */
    cuDevicePrimaryCtxRetain((CUcontext *)&binding.context, 0);
    rmt_BindCUDA(&binding);

    rmt_BeginCPUSample(issue, 0);
    for (int frames = 0; frames < 10; frames++) {
        rmt_ScopedCUDASample(frame, nullptr);
        spin("clear", 3000000);
        rmt_BeginCUDASample(shade, nullptr);
        spin("shade", 5000000);
        rmt_EndCUDASample(nullptr);
    }
    rmt_EndCPUSample();
    CUcontext current;
    cuCtxGetCurrent(&current);
    cuStreamSynchronize(nullptr);
    rmt_DestroyGlobalInstance(instance);
    return current != nullptr;
}
