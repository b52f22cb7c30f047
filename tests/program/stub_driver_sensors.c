// An NVML with no GPU behind it, on which nothing can be set. Every card's temperatures are the
// numbers in the files `core` and `memory` of the folder STUB_FAULTS. With no file, a reading fails.
#include <stdio.h>
#include <stdlib.h>

enum { OK, NOT_SUPPORTED = 3, UNSIGNED_INT = 1 };
typedef struct { unsigned id, scope; long long timestamp, latency; int type, status; unsigned value, rest; } Field;

static int read_sensor(const char* name, unsigned* celsius) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STUB_FAULTS"), name);
    FILE* file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    int numbers = fscanf(file, "%u", celsius);
    fclose(file);
    return numbers == 1 ? OK : NOT_SUPPORTED;
}

int nvmlInit_v2() { return OK; }
int nvmlShutdown() { return OK; }
int nvmlDeviceGetHandleByUUID(const char* uuid, long* device) { return *device = 1, OK; }
int nvmlDeviceGetTemperature(long device, int sensor, unsigned* celsius) { return read_sensor("core", celsius); }
int nvmlDeviceGetFieldValues(long device, int count, Field* fields) {
    fields[0].type = UNSIGNED_INT;
    fields[0].status = read_sensor("memory", &fields[0].value);
    return OK;
}
