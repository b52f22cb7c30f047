// A CUDA driver with no GPU behind it. Its search kernels never end and find nothing.
//
// STUB_CARDS has "ARCH:MIB" for each card, such as "86:8192,990:512". CUDA's order is the
// reverse of PCI order. With STUB_POISON set, a search faults, and only a new process recovers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK, NOT_READY = 600, LAUNCH_FAILED = 719 };
typedef unsigned long long u64;

static struct { int arch, mib, poisoned; } cards[8];
static int count;
static __thread int current, searching;

int cuDriverGetVersion(int* version) { return *version = 13000, OK; }
int cuInit(unsigned flags) {
    char* list = strdup(getenv("STUB_CARDS"));
    count = 0;
    for (char* card; (card = strsep(&list, ",")); count++) {
        sscanf(card, "%d:%d", &cards[count].arch, &cards[count].mib);
    }
    return OK;
}
int cuDeviceGetCount(int* n) { return *n = count, OK; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "Stub %d", cards[device].arch), OK; }
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, device, 16), OK; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = (size_t)cards[device].mib << 20, OK; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    switch (attribute) {
        case 16: return *value = 80, OK;                       // multiprocessors
        case 33: return *value = 0x41 - device, OK;            // PCI bus
        case 39: return *value = 1536, OK;                     // threads per multiprocessor
        case 75: return *value = cards[device].arch / 10, OK;  // compute capability
        case 76: return *value = cards[device].arch % 10, OK;
        case 97: return *value = 48 * 1024, OK;                // shared memory per block
        default: return *value = 0, OK;
    }
}

int cuDevicePrimaryCtxRetain(long* context, int device) {
    return *context = device + 1, searching = 0, cards[device].poisoned ? LAUNCH_FAILED : OK;
}
int cuCtxSetCurrent(long context) { return current = context - 1, OK; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return cuDeviceTotalMem_v2(free, current); }
int cuMemAlloc_v2(u64* address) { return *address = 256, OK; }
int cuMemHostAlloc(void** pointer, size_t bytes) { return *pointer = malloc(bytes), OK; }
int cuMemcpyDtoH_v2(void* to, u64 from, size_t bytes) { return memset(to, 0, bytes), OK; }

int cuModuleLoadData(void** module, const char* image) {
    return fprintf(stderr, "stub %d loads %s\n", cards[current].arch, image[0] == 0x7f ? "a CUBIN" : "PTX"), OK;
}
int cuModuleGetFunction(long* function, void* module, const char* name) { return *function = !!strstr(name, "search"), OK; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 1, OK; }
int cuLaunchKernel(long is_search) {
    searching |= is_search;
    cards[current].poisoned |= is_search && getenv("STUB_POISON");
    return OK;
}
int cuEventQuery() { return cards[current].poisoned ? LAUNCH_FAILED : searching ? NOT_READY : OK; }

#define NOTHING(name) int name() { return OK; }
NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuStreamCreate) NOTHING(cuStreamDestroy_v2)
NOTHING(cuMemFree_v2) NOTHING(cuMemFreeHost) NOTHING(cuMemHostGetDevicePointer_v2)
NOTHING(cuMemsetD8Async) NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuFuncSetAttribute)
NOTHING(cuModuleUnload) NOTHING(cuEventCreate) NOTHING(cuEventRecord)
NOTHING(cuEventSynchronize) NOTHING(cuEventDestroy_v2)
