/* Stands in for libnvidia-ml.so.1. The environment says what its GPUs do:
 *
 *   DOUBLE_GPUS    how many there are; 1 without it
 *   DOUBLE_FAILS   words such as `PowerUsage/0=3` or `Get/1=15@200-400`: part of a function's name,
 *                  a GPU, the status, and the milliseconds in which it holds. Status -1 never returns
 *   DOUBLE_COST    the milliseconds for which reading the throttle reasons spins. It took an H100's
 *                  driver 14. Each such reading adds a byte to the file `costly_readings`
 *   DOUBLE_RESET   the millisecond at which energy starts again from 0
 *   DOUBLE_PID     a process that uses GPU 0
 *
 * Utilisation is the number in the file `gpu_busy`, or 40 and the GPU's index. */
#define _GNU_SOURCE
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WATTS 250

struct nvmlDevice_st {
    int index;
} devices[16];

struct nvmlGpmSample_st {
    double millis;
};

static double started;
static int has_busy_file;

static double millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6 - started;
}

static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

static nvmlReturn_t failure(const char *function, int index) {
    char name[64];
    int device, status;
    for (const char *word = getenv("DOUBLE_FAILS"); word; word = strchr(word + 1, ' ')) {
        double from = 0, to = 1e9;
        if (sscanf(word, " %63[^/]/%d=%d@%lf-%lf", name, &device, &status, &from, &to) < 3) continue;
        if (!strstr(function, name) || device != index || millis() < from || millis() >= to) continue;
        while (status == -1) pause();
        return status;
    }
    return NVML_SUCCESS;
}

#define MAY_FAIL(index) \
    for (nvmlReturn_t status = failure(__func__, index); status;) return status
#define GIVE(place, ...)       \
    MAY_FAIL(device->index); \
    place = __VA_ARGS__;     \
    return NVML_SUCCESS

nvmlReturn_t nvmlInit_v2(void) {
    started += millis();
    has_busy_file = !access("gpu_busy", F_OK);
    return failure(__func__, 0);
}

nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "580.95.05");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = setting("DOUBLE_GPUS", 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    MAY_FAIL(index);
    devices[index].index = index;
    *device = &devices[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    snprintf(name, length, "Double");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    unsigned busy = 40 + device->index;
    if (has_busy_file) {
        FILE *file = fopen("gpu_busy", "r");
        if (fscanf(file, "%u", &busy) != 1) abort();
        fclose(file);
    }
    GIVE(*rates, (nvmlUtilization_t){.gpu = busy, .memory = 12});
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GIVE(*memory, (nvmlMemory_v2_t){.total = 80ULL << 30, .used = 5ULL << 30, .free = 75ULL << 30});
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
    GIVE(*milliwatts, WATTS * 1000);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules) {
    double now = millis(), reset = setting("DOUBLE_RESET", 1000000000);
    GIVE(*millijoules, now < reset ? 9e9 + WATTS * now : WATTS * (now - reset));
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees) {
    GIVE(*degrees, sensor == NVML_TEMPERATURE_GPU ? 61 : 0);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *megahertz) {
    GIVE(*megahertz, clock == NVML_CLOCK_SM ? 1980 : clock == NVML_CLOCK_MEM ? 2619 : 0);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    if (getenv("DOUBLE_COST")) {
        for (double end = millis() + setting("DOUBLE_COST", 0); millis() < end;) {}
        FILE *file = fopen("costly_readings", "a");
        fputc('x', file), fclose(file);
    }
    GIVE(*reasons, nvmlClocksEventReasonSwPowerCap | 1ULL << 40);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t way, unsigned *kilobytes) {
    usleep(20000);
    GIVE(*kilobytes, way == NVML_PCIE_UTIL_TX_BYTES ? 300 : 7000);
}

/* DOUBLE_PID comes last, after some processes that have ended. */
static nvmlReturn_t list_processes(nvmlDevice_t device, unsigned *count, char *list, size_t entry_bytes) {
    unsigned room = *count, pid = device->index == 0 ? setting("DOUBLE_PID", 0) : 0;
    *count = pid ? 20 : 0;
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned at = 0; at < *count; at++) {
        nvmlProcessInfo_v2_t entry = {.pid = at == *count - 1 ? pid : 5000000 + at, .usedGpuMemory = 3ULL << 30};
        memcpy(memset(list + at * entry_bytes, 0, entry_bytes), &entry, sizeof entry);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *list) {
    MAY_FAIL(device->index);
    return list_processes(device, count, (char *)list, sizeof *list);
}

/* As in the early R535 drivers, whose entries are 8 bytes longer than any other's. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *list) {
    MAY_FAIL(device->index);
    return list_processes(device, count, (char *)list, sizeof *list + 8);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *list,
                                             unsigned *count, unsigned long long last_seen) {
    MAY_FAIL(device->index);
    unsigned pid = device->index == 0 ? setting("DOUBLE_PID", 0) : 0;
    unsigned long long newest = 1 + (unsigned long long)(millis() / 50) * 50000;
    if (!pid || newest <= last_seen) return NVML_ERROR_NOT_FOUND;
    *count = 1;
    if (!list) return NVML_ERROR_INSUFFICIENT_SIZE;
    *list = (nvmlProcessUtilizationSample_t){.pid = pid, .timeStamp = newest, .smUtil = 33};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    GIVE(support->isSupportedDevice, 1);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = malloc(sizeof **sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    free(sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) { GIVE(sample->millis, millis()); }

/* Each metric is half a percent more than its id, and FP64 is absent. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (request->sample2->millis - request->sample1->millis <= 100) return NVML_ERROR_INVALID_ARGUMENT;
    for (nvmlGpmMetric_t *it = request->metrics; it < request->metrics + request->numMetrics; it++) {
        it->nvmlReturn = it->metricId == NVML_GPM_METRIC_FP64_UTIL ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
        it->value = it->metricId + 0.5;
    }
    return NVML_SUCCESS;
}
