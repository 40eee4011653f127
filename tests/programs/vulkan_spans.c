/* Fills a buffer with Vulkan. argv[1] is the scene. With VALIDATE set, it fails if the validation
 * layers warn of anything. With COARSE set, the clock reads as one of 36 bits and 52.083 ns a tick. */
#include "gpu_spans.h"
#include <vulkan/vulkan.h>

#define FRAMES 20
#define BYTES (128 << 10)
#define MUST(call) CHECK((call) == VK_SUCCESS)

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandPool command_pool;
static VkBuffer buffer;
static VkQueryPool own;
static VkFence fence;
static int complaints;

/* lavapipe counts whole nanoseconds in 64 bits, as few GPUs do. These stand between it and rprof. */
#define PERIOD 52.083f
static long long wrap_at;
static uint64_t coarse(uint64_t nanos) {
    return (uint64_t)(long long)(((long long)nanos - wrap_at) / (double)PERIOD) & ((1ULL << 36) - 1);
}
static VkResult coarse_results(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t bytes,
                               void *into, VkDeviceSize stride, VkQueryResultFlags flags) {
    VkResult status = vkGetQueryPoolResults(device, pool, first, count, bytes, into, stride, flags);
    for (char *at = into; count-- > 0; at += stride) *(uint64_t *)at = coarse(*(uint64_t *)at);
    return status;
}
static VkResult coarse_time(VkDevice device, uint32_t count, const VkCalibratedTimestampInfoEXT *domains,
                            uint64_t *times, uint64_t *deviation) {
    PFN_vkGetCalibratedTimestampsEXT real = (void *)vkGetDeviceProcAddr(device, "vkGetCalibratedTimestampsEXT");
    VkResult status = real(device, count, domains, times, deviation);
    while (count-- > 0)
        if (domains[count].timeDomain == VK_TIME_DOMAIN_DEVICE_EXT) times[count] = coarse(times[count]);
    return status;
}
static void coarse_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    vkGetPhysicalDeviceProperties(physical, properties);
    properties->limits.timestampPeriod = PERIOD;
}
static void coarse_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *families) {
    vkGetPhysicalDeviceQueueFamilyProperties(physical, count, families);
    for (uint32_t at = 0; families && at < *count; at++) families[at].timestampValidBits = 36;
}
static void *of_device(VkDevice device, const char *name) {
    if (wrap_at && !strcmp(name, "vkGetQueryPoolResults")) return coarse_results;
    if (wrap_at && !strcmp(name, "vkGetCalibratedTimestampsEXT")) return coarse_time;
    return vkGetDeviceProcAddr(device, name);
}
static void *of_instance(VkInstance instance, const char *name) {
    if (!strcmp(name, "vkGetDeviceProcAddr")) return of_device;
    if (wrap_at && !strcmp(name, "vkGetPhysicalDeviceProperties")) return coarse_properties;
    if (wrap_at && !strcmp(name, "vkGetPhysicalDeviceQueueFamilyProperties")) return coarse_families;
    return vkGetInstanceProcAddr(instance, name);
}

#ifdef REMOTERY
static rmtVulkanBind *binding;
static void gpu_bind(void) {
#define OF(name) of_device(device, #name)
    rmtVulkanFunctions functions = {
        of_instance(instance, "vkGetPhysicalDeviceProperties"), OF(vkQueueSubmit), OF(vkQueueWaitIdle),
        OF(vkCreateQueryPool), OF(vkDestroyQueryPool), OF(vkResetQueryPool), OF(vkGetQueryPoolResults),
        OF(vkCmdWriteTimestamp), OF(vkCreateSemaphore), OF(vkDestroySemaphore), OF(vkSignalSemaphore),
        OF(vkGetSemaphoreCounterValue), OF(vkGetCalibratedTimestampsEXT)};
    CHECK(rmt_BindVulkan(instance, physical, device, queue, &functions, &binding) == RMT_ERROR_NONE);
}
#define gpu_begin(commands, name) rmt_BeginVulkanSampleDynamic(binding, commands, name)
#define gpu_end() rmt_EndVulkanSample()
#define gpu_collect() rmt_MarkFrame()
#define gpu_unbind() rmt_UnbindVulkan(binding)
#else
static rprof_vulkan_queue *binding;
static void gpu_bind(void) {
    rprof_vulkan_handles handles = {instance, physical, device, queue, 0, (PFN_vkVoidFunction)of_instance};
    const char *why;
    if (!(binding = rprof_vulkan_bind(&handles, &why))) fprintf(stderr, "%s\n", why);
}
#define gpu_begin(commands, name) rprof_vulkan_begin(binding, commands, name)
#define gpu_end rprof_vulkan_end
#define gpu_collect() rprof_vulkan_collect(binding)
#define gpu_unbind() rprof_vulkan_unbind(binding)
#endif

static VkBool32 complain(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT type,
                         const VkDebugUtilsMessengerCallbackDataEXT *data, void *unused) {
    complaints++, fprintf(stderr, "Vulkan: %s\n", data->pMessage);
    return VK_FALSE;
}

static VkCommandBuffer begin_commands(VkCommandPool pool) {
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    MUST(vkAllocateCommandBuffers(device, &one, &commands));
    MUST(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    return commands;
}

/* With `gate`, the GPU first waits for the host to set that to 1. */
static void submit(VkCommandBuffer commands, VkSemaphore gate) {
    VkTimelineSemaphoreSubmitInfo value = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, !!gate, &(uint64_t){1}};
    VkSubmitInfo work = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &value, !!gate, &gate,
                         &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}, 1, &commands};
    MUST(vkEndCommandBuffer(commands));
    cpu_begin("submission");
    MUST(vkQueueSubmit(queue, 1, &work, fence));
    cpu_end();
}

static void await(VkCommandBuffer commands, VkCommandPool pool) {
    MUST(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
    MUST(vkResetFences(device, 1, &fence));
    vkFreeCommandBuffers(device, pool, 1, &commands);
}

static void stamp(VkCommandBuffer commands, int query) {
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, own, query);
}

static void read_own(int count, uint64_t *into) {
    MUST(vkGetQueryPoolResults(device, own, 0, count, 8 * count, into, 8, VK_QUERY_RESULT_64_BIT));
    vkResetQueryPool(device, own, 0, count);
}

/* The program's own queries stand just inside the span. */
FRAME void pass(VkCommandBuffer commands, const char *name, int times, int query) {
    gpu_begin(commands, name);
    stamp(commands, query);
    while (times-- > 0) vkCmdFillBuffer(commands, buffer, 0, BYTES, times + 1);
    stamp(commands, query + 1);
    gpu_end();
    KEEP_FRAME();
}

static void passes(void) {
    uint64_t times[4], light = 0, heavy = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        VkCommandBuffer commands = begin_commands(command_pool);
        /* So that the first pass does not pay for bringing the buffer into the cache. */
        vkCmdFillBuffer(commands, buffer, 0, BYTES, 1);
        cpu_begin("render");
        gpu_begin(commands, "scene");
        pass(commands, "light", 500, 0);
        pass(commands, "heavy", 5000, 2);
        gpu_end();
        cpu_end();
        usleep(2000);
        submit(commands, NULL);
        gpu_collect();
        await(commands, command_pool);
        read_own(4, times);
        light += times[1] - times[0], heavy += times[3] - times[2];
        think();
    }
    printf("light %lu\nheavy %lu\n", light, heavy);
}

static void one_span(const char *name, VkSemaphore gate, VkCommandBuffer *commands) {
    gpu_begin(*commands = begin_commands(command_pool), name), gpu_end();
    submit(*commands, gate);
}

/* One frame is finished and unread, and the GPU is stuck in the next. A wait would be for ever. */
static void busy(void) {
    VkSemaphore gate;
    VkCommandBuffer commands;
    VkSemaphoreTypeCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL, VK_SEMAPHORE_TYPE_TIMELINE};
    MUST(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline}, NULL, &gate));
    one_span("later", NULL, &commands);
    gpu_collect();
    await(commands, command_pool);
    one_span("long", gate, &commands);
    for (int frame = 0; frame < 3; frame++) usleep(30000), gpu_collect();
    MUST(vkSignalSemaphore(device, &(VkSemaphoreSignalInfo){VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, gate, 1}));
    await(commands, command_pool);
    vkDestroySemaphore(device, gate, NULL);
}

static void many_spans(int count) {
    VkCommandBuffer commands = begin_commands(command_pool);
    gpu_begin(commands, "scene");
    for (int at = 1; at < count; at++) gpu_begin(commands, "piece"), gpu_end();
    gpu_end();
    submit(commands, NULL);
    gpu_collect();
    await(commands, command_pool);
}

/* 20,000 spans wait at once. */
static void flood(void) { many_spans(20000); }

/* 20,000 spans in all, so queries are used again. */
static void reuse(void) {
    for (int frame = 0; frame < 20; frame++) many_spans(1000), usleep(25000);
}

static void *record_apart(void *pool) {
    VkCommandBuffer commands = begin_commands(pool);
    gpu_begin(commands, "late"), gpu_end();
    return commands;
}

/* One command buffer is never submitted. Another thread records one that is, a few frames late. */
static void strays(void) {
    pthread_t thread;
    VkCommandBuffer late, discarded = begin_commands(command_pool);
    gpu_begin(discarded, "discarded"), gpu_end();
    vkFreeCommandBuffers(device, command_pool, 1, &discarded);
    pthread_create(&thread, NULL, record_apart, command_pool);
    pthread_join(thread, (void **)&late);
    for (int frame = 0; frame < 4; frame++) many_spans(1), usleep(20000);
    submit(late, NULL);
    await(late, command_pool);
}

static void *record_secondary(void *commands) {
    VkCommandBufferInheritanceInfo nothing = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    MUST(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .pInheritanceInfo = &nothing}));
    pass(commands, "secondary", 100, 0);
    MUST(vkEndCommandBuffer(commands));
    return NULL;
}

/* Another thread records a command buffer first, which then runs between two spans of this one. */
static void secondary(void) {
    pthread_t thread;
    VkCommandBuffer inner, commands = begin_commands(command_pool);
    VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, command_pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1};
    MUST(vkAllocateCommandBuffers(device, &one, &inner));
    pthread_create(&thread, NULL, record_secondary, inner);
    pthread_join(thread, NULL);
    gpu_begin(commands, "scene");
    pass(commands, "before", 10, 2);
    vkCmdExecuteCommands(commands, 1, &inner);
    pass(commands, "after", 10, 4);
    gpu_end();
    submit(commands, NULL);
    await(commands, command_pool);
}

static long long costed_frame(int is_bare) {
    static uint64_t times[2 * COST_SPANS];
    VkCommandBuffer commands = begin_commands(command_pool);
    long long began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int query = 0; query < 2 * COST_SPANS; query += 2 * COST_TREE_SPANS) {
        is_bare ? stamp(commands, query) : gpu_begin(commands, "outer");
        for (int at = query + 2; at < query + 2 * COST_TREE_SPANS; at += 2) {
            is_bare ? stamp(commands, at) : gpu_begin(commands, "inner");
            is_bare ? stamp(commands, at + 1) : gpu_end();
        }
        is_bare ? stamp(commands, query + 1) : gpu_end();
    }
    long long issuing = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    submit(commands, NULL);
    await(commands, command_pool);
    usleep(2000);
    began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    is_bare ? read_own(2 * COST_SPANS, times) : (void)gpu_collect();
    return issuing + clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
}

static void cost(void) { print_costs(costed_frame); }

static void create_device(int has_calibration) {
    const char *extension = "VK_EXT_calibrated_timestamps";
    VkPhysicalDevice all[8];
    VkPhysicalDeviceProperties properties;
    uint32_t count = 8;
    vkEnumeratePhysicalDevices(instance, &count, all);
    do {
        CHECK(count > 0);
        vkGetPhysicalDeviceProperties(physical = all[--count], &properties);
    } while ((properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) == (getenv("ON_GPU") != NULL));
    VkPhysicalDeviceVulkan12Features features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                 .hostQueryReset = VK_TRUE, .timelineSemaphore = VK_TRUE};
    VkDeviceQueueCreateInfo one = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo wanted = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features, 0, 1, &one,
                                 .enabledExtensionCount = has_calibration, .ppEnabledExtensionNames = &extension};
    MUST(vkCreateDevice(physical, &wanted, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
}

int main(int argc, char **argv) {
    const struct { const char *name; void (*run)(void); } scenes[] = {
        {"passes", passes}, {"busy", busy}, {"flood", flood}, {"reuse", reuse}, {"strays", strays},
        {"secondary", secondary}, {"cost", cost}};
    const char *layer = "VK_LAYER_KHRONOS_validation", *extension = "VK_EXT_debug_utils";
    VkDebugUtilsMessengerCreateInfoEXT listener = {
        VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT, NULL, 0,
        VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT, complain};
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo wanted = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, &listener, 0, &application,
                                   getenv("VALIDATE") != NULL, &layer, 1, &extension};
    VkDebugUtilsMessengerEXT messenger;
    VkDeviceMemory memory;
    MUST(vkCreateInstance(&wanted, NULL, &instance));
    MUST(((PFN_vkCreateDebugUtilsMessengerEXT)of_instance(instance, "vkCreateDebugUtilsMessengerEXT"))(instance, &listener, NULL, &messenger));
    create_device(getenv("NO_CALIBRATION") == NULL);
    MUST(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO}, NULL, &command_pool));
    MUST(vkCreateFence(device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &fence));
    VkQueryPoolCreateInfo queries = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, NULL, 0, VK_QUERY_TYPE_TIMESTAMP, 2 * COST_SPANS};
    MUST(vkCreateQueryPool(device, &queries, NULL, &own));
    vkResetQueryPool(device, own, 0, 2 * COST_SPANS);
    VkBufferCreateInfo filled = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = BYTES, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    MUST(vkCreateBuffer(device, &filled, NULL, &buffer));
    MUST(vkAllocateMemory(device, &(VkMemoryAllocateInfo){VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, BYTES}, NULL, &memory));
    MUST(vkBindBufferMemory(device, buffer, memory, 0));
    /* The first fill faults the pages in. */
    VkCommandBuffer commands = begin_commands(command_pool);
    vkCmdFillBuffer(commands, buffer, 0, BYTES, 1);
    submit(commands, NULL);
    await(commands, command_pool);

    /* The counter wraps in the midst of the run. */
    wrap_at = getenv("COARSE") ? clock_ns(CLOCK_MONOTONIC) + 150000000 : 0;
    start_profiling();
    gpu_bind();
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++)
        if (!strcmp(argv[1], scenes[at].name)) scenes[at].run();
    gpu_unbind();
    stop_profiling();

    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, memory, NULL);
    vkDestroyQueryPool(device, own, NULL);
    vkDestroyFence(device, fence, NULL);
    vkDestroyCommandPool(device, command_pool, NULL);
    vkDestroyDevice(device, NULL);
    ((PFN_vkDestroyDebugUtilsMessengerEXT)of_instance(instance, "vkDestroyDebugUtilsMessengerEXT"))(instance, messenger, NULL);
    vkDestroyInstance(instance, NULL);
    CHECK(complaints == 0);
}
