// An NVML with no GPU behind it. Every card has every sensor, and nothing can be set.
#include <stdio.h>

enum { OK, INSUFFICIENT_SIZE = 7, SW_POWER_CAP = 4, CLOCK_MEMORY = 2, UNSIGNED_INT = 1 };
typedef unsigned long long u64;
typedef struct { unsigned id, scope; long long timestamp, latency; int type, status; u64 value; } Field;

int nvmlInit_v2() { return OK; }
int nvmlShutdown() { return OK; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return snprintf(text, size, "580.0"), OK; }
int nvmlDeviceGetHandleByUUID(const char* uuid, long* device) { return *device = 1, OK; }
int nvmlDeviceGetTemperature(long device, int sensor, unsigned* celsius) { return *celsius = 61, OK; }
int nvmlDeviceGetFanSpeed_v2(long device, unsigned fan, unsigned* percent) { return *percent = 55, OK; }
int nvmlDeviceGetPowerUsage(long device, unsigned* milliwatts) { return *milliwatts = 120500, OK; }
int nvmlDeviceGetClockInfo(long device, int clock, unsigned* mhz) { return *mhz = clock == CLOCK_MEMORY ? 7000 : 1500, OK; }
int nvmlDeviceGetCurrentClocksThrottleReasons(long device, u64* reasons) { return *reasons = SW_POWER_CAP, OK; }
int nvmlDeviceGetFieldValues(long device, int count, Field* fields) {
    for (int i = 0; i < count; i++) {
        fields[i].type = UNSIGNED_INT;
        fields[i].status = OK;
        fields[i].value = 72;
    }
    return OK;
}

// One other program uses each card, from a folder that tells who runs it.
typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } Process;
int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned* count, Process* processes) {
    const int has_room = *count > 0;
    *count = 1;
    if (!has_room) return INSUFFICIENT_SIZE;
    return processes[0] = (Process){424242, 1 << 30, -1, -1}, OK;
}
int nvmlSystemGetProcessName(unsigned pid, char* name, unsigned size) { return snprintf(name, size, "/home/private-user/game"), OK; }
