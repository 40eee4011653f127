/* Stands in for the CUDA runtime, which programs usually link statically. */
#include "gpu_model.h"
#include <cuda_runtime_api.h>

__attribute__((noipa))
cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream) {
    CUpti_CallbackId id = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
    double_call(CUPTI_CB_DOMAIN_RUNTIME_API, id, __func__, CUPTI_API_ENTER);
    cuLaunchKernel((CUfunction) "scale", grid.x, 1, 1, block.x, 1, 1, shared, stream, arguments, NULL);
    double_call(CUPTI_CB_DOMAIN_RUNTIME_API, id, __func__, CUPTI_API_EXIT);
    return cudaSuccess;
}

/* CUDA 13's `<<<...>>>` calls this, which only jumps on. */
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                               cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
