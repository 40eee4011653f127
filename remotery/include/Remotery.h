/* The interface of Remotery, as rprof's libremotery provides it on 64-bit Linux. Link with
 * -lremotery in place of compiling Remotery.c. docs/libremotery.md lists what differs.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef RMT_INCLUDED_H
#define RMT_INCLUDED_H

#ifndef RMT_ENABLED
#define RMT_ENABLED 1
#endif
#ifndef RMT_USE_OPENGL
#define RMT_USE_OPENGL 0
#endif
#ifndef RMT_USE_VULKAN
#define RMT_USE_VULKAN 0
#endif
#ifndef RMT_USE_CUDA
#define RMT_USE_CUDA 0
#endif

#define RMT_PLATFORM_LINUX
#define RMT_PLATFORM_POSIX
#define RMT_API
#define RMT_UNREFERENCED_PARAMETER(it) (void)(it)

/* What is switched off vanishes, or yields 0. */
#if RMT_ENABLED
#define RMT_DO_(call) call
#define RMT_GET_(call, otherwise) call
#else
#define RMT_DO_(call)
#define RMT_GET_(call, otherwise) otherwise
#endif
#if RMT_ENABLED && RMT_USE_CUDA
#define RMT_CUDA_(call) call
#else
#define RMT_CUDA_(call)
#endif
#if RMT_ENABLED && RMT_USE_OPENGL
#define RMT_OPENGL_(call) call
#else
#define RMT_OPENGL_(call)
#endif
#if RMT_ENABLED && RMT_USE_VULKAN
#define RMT_VULKAN_(call) call
#else
#define RMT_VULKAN_(call)
#endif

#include <stddef.h>

/* Types ---------------------------------------------------------------------------------------- */

typedef unsigned int rmtBool;
#define RMT_TRUE ((rmtBool)1)
#define RMT_FALSE ((rmtBool)0)
typedef unsigned char rmtU8;
typedef unsigned short rmtU16;
typedef unsigned int rmtU32;
typedef unsigned long long rmtU64;
typedef char rmtS8;
typedef short rmtS16;
typedef int rmtS32;
typedef long long rmtS64;
typedef float rmtF32;
typedef double rmtF64;
typedef const char *rmtPStr;

typedef struct Remotery Remotery;
typedef struct Msg_SampleTree rmtSampleTree;
typedef struct Sample rmtSample;
typedef struct rmtVulkanBind rmtVulkanBind;

typedef enum rmtSampleFlags {
    RMTSF_None = 0,
    RMTSF_Aggregate = 1,
    RMTSF_Recursive = 2,
    RMTSF_Root = 4,
    RMTSF_SendOnClose = 8
} rmtSampleFlags;

typedef enum rmtSampleType {
    RMT_SampleType_CPU,
    RMT_SampleType_CUDA,
    RMT_SampleType_D3D11,
    RMT_SampleType_D3D12,
    RMT_SampleType_OpenGL,
    RMT_SampleType_Metal,
    RMT_SampleType_Vulkan,
    RMT_SampleType_Count
} rmtSampleType;

typedef enum rmtError {
    RMT_ERROR_NONE,
    RMT_ERROR_RECURSIVE_SAMPLE,
    RMT_ERROR_UNKNOWN,
    RMT_ERROR_INVALID_INPUT,
    RMT_ERROR_RESOURCE_CREATE_FAIL,
    RMT_ERROR_RESOURCE_ACCESS_FAIL,
    RMT_ERROR_TIMEOUT,
    RMT_ERROR_MALLOC_FAIL,
    RMT_ERROR_TLS_ALLOC_FAIL,
    RMT_ERROR_VIRTUAL_MEMORY_BUFFER_FAIL,
    RMT_ERROR_CREATE_THREAD_FAIL,
    RMT_ERROR_OPEN_THREAD_HANDLE_FAIL,
    RMT_ERROR_SOCKET_INVALID_POLL,
    RMT_ERROR_SOCKET_SELECT_FAIL,
    RMT_ERROR_SOCKET_POLL_ERRORS,
    RMT_ERROR_SOCKET_SEND_FAIL,
    RMT_ERROR_SOCKET_RECV_NO_DATA,
    RMT_ERROR_SOCKET_RECV_TIMEOUT,
    RMT_ERROR_SOCKET_RECV_FAILED,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_NOT_GET,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_NO_VERSION,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_BAD_VERSION,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_NO_HOST,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_BAD_HOST,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_NO_KEY,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_BAD_KEY,
    RMT_ERROR_WEBSOCKET_HANDSHAKE_STRING_FAIL,
    RMT_ERROR_WEBSOCKET_DISCONNECTED,
    RMT_ERROR_WEBSOCKET_BAD_FRAME_HEADER,
    RMT_ERROR_WEBSOCKET_BAD_FRAME_HEADER_SIZE,
    RMT_ERROR_WEBSOCKET_BAD_FRAME_HEADER_MASK,
    RMT_ERROR_WEBSOCKET_RECEIVE_TIMEOUT,
    RMT_ERROR_REMOTERY_NOT_CREATED,
    RMT_ERROR_SEND_ON_INCOMPLETE_PROFILE,
    RMT_ERROR_CUDA_DEINITIALIZED,
    RMT_ERROR_CUDA_NOT_INITIALIZED,
    RMT_ERROR_CUDA_INVALID_CONTEXT,
    RMT_ERROR_CUDA_INVALID_VALUE,
    RMT_ERROR_CUDA_INVALID_HANDLE,
    RMT_ERROR_CUDA_OUT_OF_MEMORY,
    RMT_ERROR_ERROR_NOT_READY,
    RMT_ERROR_D3D11_FAILED_TO_CREATE_QUERY,
    RMT_ERROR_OPENGL_ERROR,
    RMT_ERROR_CUDA_UNKNOWN
} rmtError;

typedef enum {
    RMT_PropertyType_rmtGroup,
    RMT_PropertyType_rmtBool,
    RMT_PropertyType_rmtS32,
    RMT_PropertyType_rmtU32,
    RMT_PropertyType_rmtF32,
    RMT_PropertyType_rmtS64,
    RMT_PropertyType_rmtU64,
    RMT_PropertyType_rmtF64
} rmtPropertyType;

typedef enum { RMT_PropertyFlags_NoFlags = 0, RMT_PropertyFlags_FrameReset = 1 } rmtPropertyFlags;

typedef union rmtPropertyValue {
    rmtBool Bool;
    rmtS32 S32;
    rmtU32 U32;
    rmtF32 F32;
    rmtS64 S64;
    rmtU64 U64;
    rmtF64 F64;
} rmtPropertyValue;

typedef struct rmtProperty {
    rmtBool initialised;
    rmtPropertyType type;
    rmtPropertyFlags flags;
    rmtPropertyValue value, lastFrameValue, prevValue;
    rmtU32 prevValueFrame;
    const char *name, *description;
    rmtPropertyValue defaultValue;
    struct rmtProperty *parent, *firstChild, *lastChild, *nextSibling;
    rmtU32 nameHash, uniqueID;
} rmtProperty;

typedef struct rmtSampleIterator {
    rmtSample *sample, *initial;
} rmtSampleIterator;

typedef struct rmtPropertyIterator {
    rmtProperty *property, *initial;
} rmtPropertyIterator;

typedef void *(*rmtMallocPtr)(void *context, rmtU32 bytes);
typedef void *(*rmtReallocPtr)(void *context, void *memory, rmtU32 bytes);
typedef void (*rmtFreePtr)(void *context, void *memory);
typedef void (*rmtInputHandlerPtr)(const char *text, void *context);
typedef void (*rmtSampleTreeHandlerPtr)(void *context, rmtSampleTree *tree);
typedef void (*rmtPropertyHandlerPtr)(void *context, rmtProperty *root);

/* Only the pauses, the limit on messages and the handlers are read again after creation. */
typedef struct rmtSettings {
    rmtU16 port;
    rmtBool reuse_open_port;
    rmtBool limit_connections_to_localhost;
    rmtBool enableThreadSampler;
    rmtU32 msSleepBetweenServerUpdates;
    rmtU32 messageQueueSizeInBytes;
    rmtU32 maxNbMessagesPerUpdate;
    rmtMallocPtr malloc;
    rmtReallocPtr realloc;
    rmtFreePtr free;
    void *mm_context;
    rmtInputHandlerPtr input_handler;
    rmtSampleTreeHandlerPtr sampletree_handler;
    void *sampletree_context;
    rmtPropertyHandlerPtr snapshot_callback;
    void *snapshot_context;
    void *input_handler_context;
    rmtPStr logPath;
} rmtSettings;

/* A CUcontext, and the driver's functions of these names with `cu` before them. */
typedef struct rmtCUDABind {
    void *context, *CtxSetCurrent, *CtxGetCurrent, *EventCreate, *EventDestroy, *EventRecord,
        *EventQuery, *EventElapsedTime;
} rmtCUDABind;

/* Each is Vulkan's function of that name, or its twin of an extension. */
typedef struct rmtVulkanFunctions {
    void *vkGetPhysicalDeviceProperties, *vkQueueSubmit, *vkQueueWaitIdle, *vkCreateQueryPool,
        *vkDestroyQueryPool, *vkResetQueryPool, *vkGetQueryPoolResults, *vkCmdWriteTimestamp,
        *vkCreateSemaphore, *vkDestroySemaphore, *vkSignalSemaphore, *vkGetSemaphoreCounterValue,
        *vkGetCalibratedTimestampsEXT;
} rmtVulkanFunctions;

/* Functions ------------------------------------------------------------------------------------ */

#ifdef __cplusplus
extern "C" {
#endif

rmtSettings *_rmt_Settings(void);
rmtError _rmt_CreateGlobalInstance(Remotery **created);
void _rmt_DestroyGlobalInstance(Remotery *instance);
void _rmt_SetGlobalInstance(Remotery *instance);
Remotery *_rmt_GetGlobalInstance(void);
rmtPStr rmt_GetLastErrorMessage(void);
void _rmt_SetCurrentThreadName(rmtPStr name);
void _rmt_LogText(rmtPStr text);
void _rmt_BeginCPUSample(rmtPStr name, rmtU32 flags, rmtU32 *hash_cache);
void _rmt_EndCPUSample(void);
rmtError _rmt_MarkFrame(void);
rmtU32 _rmt_HashString32(rmtPStr text, int length, rmtU32 seed);

void _rmt_PropertySetValue(rmtProperty *property);
void _rmt_PropertyAddValue(rmtProperty *property, rmtPropertyValue amount);
rmtError _rmt_PropertySnapshotAll(void);
void _rmt_PropertyFrameResetAll(void);

void _rmt_IterateChildren(rmtSampleIterator *iterator, rmtSample *parent);
rmtBool _rmt_IterateNext(rmtSampleIterator *iterator);
rmtPStr _rmt_SampleTreeGetThreadName(rmtSampleTree *tree);
rmtSample *_rmt_SampleTreeGetRootSample(rmtSampleTree *tree);
rmtPStr _rmt_SampleGetName(rmtSample *sample);
rmtU32 _rmt_SampleGetNameHash(rmtSample *sample);
rmtU32 _rmt_SampleGetCallCount(rmtSample *sample);
rmtU64 _rmt_SampleGetStart(rmtSample *sample);
rmtU64 _rmt_SampleGetTime(rmtSample *sample);
rmtU64 _rmt_SampleGetSelfTime(rmtSample *sample);
void _rmt_SampleGetColour(rmtSample *sample, rmtU8 *red, rmtU8 *green, rmtU8 *blue);
rmtSampleType _rmt_SampleGetType(rmtSample *sample);

void _rmt_PropertyIterateChildren(rmtPropertyIterator *iterator, rmtProperty *parent);
rmtBool _rmt_PropertyIterateNext(rmtPropertyIterator *iterator);
rmtPropertyType _rmt_PropertyGetType(rmtProperty *property);
rmtPStr _rmt_PropertyGetName(rmtProperty *property);
rmtU32 _rmt_PropertyGetNameHash(rmtProperty *property);
rmtPStr _rmt_PropertyGetDescription(rmtProperty *property);
rmtPropertyValue _rmt_PropertyGetValue(rmtProperty *property);

void _rmt_BindCUDA(const rmtCUDABind *binding);
void _rmt_BeginCUDASample(rmtPStr name, rmtU32 *hash_cache, void *stream);
void _rmt_EndCUDASample(void *stream);

/* Vulkan's samples are picked up by rmt_MarkFrame, which submits to each queue that is bound. */
void _rmt_BindOpenGL(void);
void _rmt_UnbindOpenGL(void);
void _rmt_BeginOpenGLSample(rmtPStr name, rmtU32 *hash_cache);
void _rmt_EndOpenGLSample(void);
rmtError _rmt_BindVulkan(void *instance, void *physical_device, void *device, void *queue,
                         const rmtVulkanFunctions *functions, rmtVulkanBind **binding);
void _rmt_UnbindVulkan(rmtVulkanBind *binding);
void _rmt_BeginVulkanSample(rmtVulkanBind *binding, void *commands, rmtPStr name,
                            rmtU32 *hash_cache);
void _rmt_EndVulkanSample(void);

#ifdef __cplusplus
}
#endif

/* The instance --------------------------------------------------------------------------------- */

#define rmt_Settings() RMT_GET_(_rmt_Settings(), NULL)
#define rmt_CreateGlobalInstance(created) \
    RMT_GET_(_rmt_CreateGlobalInstance(created), RMT_ERROR_NONE)
#define rmt_DestroyGlobalInstance(instance) RMT_DO_(_rmt_DestroyGlobalInstance(instance))
#define rmt_SetGlobalInstance(instance) RMT_DO_(_rmt_SetGlobalInstance(instance))
#define rmt_GetGlobalInstance() RMT_GET_(_rmt_GetGlobalInstance(), NULL)
#define rmt_SetCurrentThreadName(name) RMT_DO_(_rmt_SetCurrentThreadName(name))
#define rmt_LogText(text) RMT_DO_(_rmt_LogText(text))
#define rmt_MarkFrame() RMT_GET_(_rmt_MarkFrame(), RMT_ERROR_NONE)

/* Samples. Without `Dynamic`, a name is a bare word. -------------------------------------------- */

#define RMT_CACHED_(begin, ...)          \
    {                                    \
        static rmtU32 rmt_hash_ = 0;     \
        begin(__VA_ARGS__, &rmt_hash_);  \
    }

#define rmt_BeginCPUSample(name, flags) RMT_DO_(RMT_CACHED_(_rmt_BeginCPUSample, #name, flags))
#define rmt_BeginCPUSampleDynamic(text, flags) RMT_DO_(_rmt_BeginCPUSample(text, flags, NULL))
#define rmt_EndCPUSample() RMT_DO_(_rmt_EndCPUSample())

#define rmt_BindCUDA(binding) RMT_CUDA_(_rmt_BindCUDA(binding))
#define rmt_BeginCUDASample(name, stream) RMT_CUDA_(_rmt_BeginCUDASample(#name, NULL, stream);)
#define rmt_EndCUDASample(stream) RMT_CUDA_(_rmt_EndCUDASample(stream))

#define rmt_BindOpenGL() RMT_OPENGL_(_rmt_BindOpenGL())
#define rmt_UnbindOpenGL() RMT_OPENGL_(_rmt_UnbindOpenGL())
#define rmt_BeginOpenGLSample(name) RMT_OPENGL_(RMT_CACHED_(_rmt_BeginOpenGLSample, #name))
#define rmt_BeginOpenGLSampleDynamic(text) RMT_OPENGL_(_rmt_BeginOpenGLSample(text, NULL))
#define rmt_EndOpenGLSample() RMT_OPENGL_(_rmt_EndOpenGLSample())

#define rmt_BindVulkan(instance, physical_device, device, queue, functions, binding) \
    RMT_VULKAN_(_rmt_BindVulkan(instance, physical_device, device, queue, functions, binding))
#define rmt_UnbindVulkan(binding) RMT_VULKAN_(_rmt_UnbindVulkan(binding))
#define rmt_BeginVulkanSample(binding, commands, name) \
    RMT_VULKAN_(RMT_CACHED_(_rmt_BeginVulkanSample, binding, commands, #name))
#define rmt_BeginVulkanSampleDynamic(binding, commands, text) \
    RMT_VULKAN_(_rmt_BeginVulkanSample(binding, commands, text, NULL))
#define rmt_EndVulkanSample() RMT_VULKAN_(_rmt_EndVulkanSample())

/* Portable programs use these, and they vanish as they do in Remotery with their switches off. */
#define rmt_BindD3D11(...)
#define rmt_UnbindD3D11(...)
#define rmt_BeginD3D11Sample(...)
#define rmt_BeginD3D11SampleDynamic(...)
#define rmt_EndD3D11Sample(...)
#define rmt_ScopedD3D11Sample(...)
#define rmt_BindD3D12(...)
#define rmt_UnbindD3D12(...)
#define rmt_BeginD3D12Sample(...)
#define rmt_BeginD3D12SampleDynamic(...)
#define rmt_EndD3D12Sample(...)
#define rmt_ScopedD3D12Sample(...)
#define rmt_BindMetal(...)
#define rmt_UnbindMetal(...)
#define rmt_BeginMetalSample(...)
#define rmt_BeginMetalSampleDynamic(...)
#define rmt_EndMetalSample(...)
#define rmt_ScopedMetalSample(...)

#ifdef __cplusplus
template <void (*end)(void)>
struct rmt_Scope_ {
    ~rmt_Scope_() { end(); }
};

struct rmt_CUDAScope_ {
    void *stream;
    ~rmt_CUDAScope_() { _rmt_EndCUDASample(stream); }
};

#define rmt_ScopedCUDASample(name, stream)                   \
    RMT_CUDA_(_rmt_BeginCUDASample(#name, NULL, stream);) \
    RMT_CUDA_(rmt_CUDAScope_ rmt_cuda_scope_##name = {stream};)
#define rmt_ScopedCPUSample(name, flags)                     \
    RMT_DO_(RMT_CACHED_(_rmt_BeginCPUSample, #name, flags)) \
    RMT_DO_(rmt_Scope_<_rmt_EndCPUSample> rmt_cpu_scope_##name;)
#define rmt_ScopedOpenGLSample(name)                         \
    RMT_OPENGL_(RMT_CACHED_(_rmt_BeginOpenGLSample, #name)) \
    RMT_OPENGL_(rmt_Scope_<_rmt_EndOpenGLSample> rmt_opengl_scope_##name;)
#define rmt_ScopedVulkanSample(binding, commands, name)                         \
    RMT_VULKAN_(RMT_CACHED_(_rmt_BeginVulkanSample, binding, commands, #name)) \
    RMT_VULKAN_(rmt_Scope_<_rmt_EndVulkanSample> rmt_vulkan_scope_##name;)
#endif

/* Inside a sample tree handler or a snapshot callback ------------------------------------------- */

#define rmt_IterateChildren(iterator, parent) RMT_DO_(_rmt_IterateChildren(iterator, parent))
#define rmt_IterateNext(iterator) RMT_GET_(_rmt_IterateNext(iterator), RMT_FALSE)
#define rmt_SampleTreeGetThreadName(tree) RMT_GET_(_rmt_SampleTreeGetThreadName(tree), NULL)
#define rmt_SampleTreeGetRootSample(tree) RMT_GET_(_rmt_SampleTreeGetRootSample(tree), NULL)
#define rmt_SampleGetName(sample) RMT_GET_(_rmt_SampleGetName(sample), NULL)
#define rmt_SampleGetNameHash(sample) RMT_GET_(_rmt_SampleGetNameHash(sample), 0U)
#define rmt_SampleGetCallCount(sample) RMT_GET_(_rmt_SampleGetCallCount(sample), 0U)
#define rmt_SampleGetStart(sample) RMT_GET_(_rmt_SampleGetStart(sample), 0ULL)
#define rmt_SampleGetTime(sample) RMT_GET_(_rmt_SampleGetTime(sample), 0ULL)
#define rmt_SampleGetSelfTime(sample) RMT_GET_(_rmt_SampleGetSelfTime(sample), 0ULL)
#define rmt_SampleGetColour(sample, r, g, b) RMT_DO_(_rmt_SampleGetColour(sample, r, g, b))
#define rmt_SampleGetType(sample) RMT_GET_(_rmt_SampleGetType(sample), RMT_SampleType_Count)

#define rmt_PropertyIterateChildren(iterator, parent) \
    RMT_DO_(_rmt_PropertyIterateChildren(iterator, parent))
#define rmt_PropertyIterateNext(iterator) RMT_GET_(_rmt_PropertyIterateNext(iterator), RMT_FALSE)
#define rmt_PropertyGetType(property) \
    RMT_GET_(_rmt_PropertyGetType(property), RMT_PropertyType_rmtGroup)
#define rmt_PropertyGetName(property) RMT_GET_(_rmt_PropertyGetName(property), NULL)
#define rmt_PropertyGetDescription(property) RMT_GET_(_rmt_PropertyGetDescription(property), NULL)
#define rmt_PropertyGetValue(property) RMT_GET_(_rmt_PropertyGetValue(property), RMT_VALUE_(U64, 0))

/* Properties. The last argument of a definition is optional: the address of a group. ------------ */

#ifdef __cplusplus
#define RMT_MAKER_(type)                                              \
    inline rmtPropertyValue rmt_Value##type##_(rmt##type value) {     \
        rmtPropertyValue made = {0};                                  \
        made.type = value;                                            \
        return made;                                                  \
    }
RMT_MAKER_(Bool)
RMT_MAKER_(S32)
RMT_MAKER_(U32)
RMT_MAKER_(F32)
RMT_MAKER_(S64)
RMT_MAKER_(U64)
RMT_MAKER_(F64)
#define RMT_VALUE_(type, value) rmt_Value##type##_(value)
#define RMT_CONSTANT_(type, value) rmt_Value##type##_(value)
#else
#define RMT_CONSTANT_(type, value) {.type = value}
#define RMT_VALUE_(type, value) ((rmtPropertyValue){.type = value})
#endif

#define RMT_PROPERTY_(kind, type, name, value, flags, description, group, ...)                \
    rmtProperty name = {RMT_FALSE, RMT_PropertyType_rmt##kind, RMT_PropertyFlags_##flags,     \
                        RMT_CONSTANT_(type, value), RMT_CONSTANT_(type, value),               \
                        RMT_CONSTANT_(type, value), 0, #name, description,                    \
                        RMT_CONSTANT_(type, value), group, NULL, NULL, NULL, 0, 0};
#define RMT_GROUP_(name, description, group, ...) \
    RMT_PROPERTY_(Group, U64, name, 0, NoFlags, description, group, 0)
#define RMT_SET_(type, name, new_value) \
    ((name).value.type = (new_value), RMT_GET_(_rmt_PropertySetValue(&(name)), (void)0));
#define RMT_ADD_(type, name, amount) \
    ((name).value.type += (amount), RMT_GET_(_rmt_PropertySetValue(&(name)), (void)0));

#define rmt_PropertyDefine_Group(name, ...) RMT_GROUP_(name, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_Bool(...) RMT_PROPERTY_(Bool, Bool, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_S32(...) RMT_PROPERTY_(S32, S32, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_U32(...) RMT_PROPERTY_(U32, U32, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_F32(...) RMT_PROPERTY_(F32, F32, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_S64(...) RMT_PROPERTY_(S64, S64, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_U64(...) RMT_PROPERTY_(U64, U64, __VA_ARGS__, NULL, 0)
#define rmt_PropertyDefine_F64(...) RMT_PROPERTY_(F64, F64, __VA_ARGS__, NULL, 0)

#define rmt_PropertySet_Bool(name, value) RMT_SET_(Bool, name, value)
#define rmt_PropertySet_S32(name, value) RMT_SET_(S32, name, value)
#define rmt_PropertySet_U32(name, value) RMT_SET_(U32, name, value)
#define rmt_PropertySet_F32(name, value) RMT_SET_(F32, name, value)
#define rmt_PropertySet_S64(name, value) RMT_SET_(S64, name, value)
#define rmt_PropertySet_U64(name, value) RMT_SET_(U64, name, value)
#define rmt_PropertySet_F64(name, value) RMT_SET_(F64, name, value)

#define rmt_PropertyAdd_S32(name, amount) RMT_ADD_(S32, name, amount)
#define rmt_PropertyAdd_U32(name, amount) RMT_ADD_(U32, name, amount)
#define rmt_PropertyAdd_F32(name, amount) RMT_ADD_(F32, name, amount)
#define rmt_PropertyAdd_S64(name, amount) RMT_ADD_(S64, name, amount)
#define rmt_PropertyAdd_U64(name, amount) RMT_ADD_(U64, name, amount)
#define rmt_PropertyAdd_F64(name, amount) RMT_ADD_(F64, name, amount)

#define rmt_PropertyExtern(name) extern rmtProperty name;
#define rmt_PropertyReset(name) \
    ((name).value = (name).defaultValue, RMT_GET_(_rmt_PropertySetValue(&(name)), (void)0));
#define rmt_PropertySnapshotAll() RMT_GET_(_rmt_PropertySnapshotAll(), RMT_ERROR_NONE)
#define rmt_PropertyFrameResetAll() RMT_DO_(_rmt_PropertyFrameResetAll())

#endif
