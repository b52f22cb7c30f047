// A CUDA driver with no GPU behind it. Its search kernels never end and find nothing.
//
// STUB_CARDS has "ARCH:MIB" for each of up to 16 cards, such as "86:8192,990:512". CUDA's order is
// the reverse of PCI order. With STUB_POISON set, a search faults, and only a new process recovers.
// With STUB_LINKS set, it can turn PTX into machine code ahead of loading it.
//
// STUB_FAULTS names a folder. A file in it called FAULT-N, where N is a card's number in PCI order,
// gives that card a fault for as long as the file is there:
//   gone                     it is not listed
//   nameless                 asking for its name fails
//   poison                   as STUB_POISON
//   spoil                    the same, but every card then has the error
//   lie                      each search ends at once, with eight wrong results
//   hang-STAGE, crash-STAGE  in address, name, open, load, dag or search; or in init, with N = 0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { OK, NOT_READY = 600, LAUNCH_FAILED = 719, NOT_SUPPORTED = 801 };
typedef unsigned long long u64;

static struct { int arch, mib, number, bus, poisoned; } cards[16];
static int count, is_spoiled;
static __thread int current, searching;

static int has_fault(const char* fault, const char* stage, int number) {
    const char* folder = getenv("STUB_FAULTS");
    if (!folder) return 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s-%d", folder, fault, stage, number);
    return access(path, F_OK) == 0;
}

static void reach_stage(const char* stage, int number) {
    if (has_fault("crash-", stage, number)) abort();
    if (has_fault("hang-", stage, number)) {
        for (;;) pause();
    }
}

static int is_poisoned(int device) { return is_spoiled || cards[device].poisoned; }

int cuDriverGetVersion(int* version) { return *version = 13000, OK; }
int cuInit(unsigned flags) {
    reach_stage("init", 0);
    char* list = strdup(getenv("STUB_CARDS"));
    int total = 1;
    for (char* at = list; *at; at++) total += *at == ',';

    count = 0;
    for (int place = 0; place < total; place++) {
        sscanf(strsep(&list, ","), "%d:%d", &cards[count].arch, &cards[count].mib);
        cards[count].number = total - 1 - place;
        cards[count].bus = 0x41 - place;
        if (!has_fault("gone", "", cards[count].number)) count++;
    }
    return OK;
}
int cuDeviceGetCount(int* n) { return *n = count, OK; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetName(char* name, int size, int device) {
    reach_stage("name", cards[device].number);
    if (has_fault("nameless", "", cards[device].number)) return LAUNCH_FAILED;
    return snprintf(name, size, "Stub %d", cards[device].arch), OK;
}
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, 0x41 - cards[device].bus, 16), OK; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = (size_t)cards[device].mib << 20, OK; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    reach_stage("address", cards[device].number);
    switch (attribute) {
        case 16: return *value = 80, OK;                       // multiprocessors
        case 33: return *value = cards[device].bus, OK;        // PCI bus
        case 39: return *value = 1536, OK;                     // threads per multiprocessor
        case 75: return *value = cards[device].arch / 10, OK;  // compute capability
        case 76: return *value = cards[device].arch % 10, OK;
        case 97: return *value = 48 * 1024, OK;                // shared memory per block
        default: return *value = 0, OK;
    }
}

int cuDevicePrimaryCtxRetain(long* context, int device) {
    reach_stage("open", cards[device].number);
    *context = device + 1;
    searching = 0;
    return is_poisoned(device) ? LAUNCH_FAILED : OK;
}
int cuDevicePrimaryCtxRelease_v2(int device) {
    if (getenv("STUB_FAULTS")) fprintf(stderr, "stub closes card %d\n", cards[device].number);
    return OK;
}
int cuCtxSetCurrent(long context) { return current = context - 1, OK; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return cuDeviceTotalMem_v2(free, current); }
int cuMemAlloc_v2(u64* address) { return *address = 256, OK; }
int cuMemHostAlloc(void** pointer, size_t bytes) { return *pointer = malloc(bytes), OK; }
int cuMemcpyDtoH_v2(void* to, u64 from, size_t bytes) { return memset(to, 0, bytes), OK; }

int cuLinkCreate_v2() { return getenv("STUB_LINKS") ? OK : NOT_SUPPORTED; }
int cuLinkComplete(void* state, const char** code, size_t* bytes) {
    char thread[16];
    prctl(PR_GET_NAME, thread);
    fprintf(stderr, "stub links on thread %s\n", thread);
    return *code = "\177ELF", *bytes = 4, OK;
}

int cuModuleLoadData(void** module, const char* image) {
    reach_stage("load", cards[current].number);
    return fprintf(stderr, "stub %d loads %s\n", cards[current].arch, image[0] == 0x7f ? "a CUBIN" : "PTX"), OK;
}
enum { DAG_KERNEL, SEARCH_KERNEL, CEILING_KERNEL };
int cuModuleGetFunction(long* kernel, void* module, const char* name) {
    *kernel = strstr(name, "search") ? SEARCH_KERNEL : strstr(name, "ceiling") ? CEILING_KERNEL : DAG_KERNEL;
    return OK;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 1, OK; }
int cuMemHostGetDevicePointer_v2(void** address, void* pointer) { return *address = pointer, OK; }

// A search's argument starts with the addresses of its DAG, its counters and its mailbox.
static void report_wrong_results(unsigned** argument) {
    enum { FIRST_SLOT = 3, SLOT_WORDS = 18 };
    for (int i = 0; i < 8; i++) {
        unsigned* slot = argument[2] + FIRST_SLOT + i * SLOT_WORDS;
        slot[0] = 1;  // ready
        slot[1] = i;  // the nonce's offset
    }
}

int cuLaunchKernel(long kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void* stream,
                   void** arguments) {
    int number = cards[current].number;
    int is_search = kernel == SEARCH_KERNEL;
    reach_stage(is_search ? "search" : "dag", number);
    if (!is_search) return OK;

    if (has_fault("lie", "", number)) return report_wrong_results(arguments[0]), OK;
    searching = 1;
    if (getenv("STUB_POISON") || has_fault("poison", "", number)) cards[current].poisoned = 1;
    if (has_fault("spoil", "", number)) is_spoiled = 1;
    return OK;
}
int cuEventQuery() { return is_poisoned(current) ? LAUNCH_FAILED : searching ? NOT_READY : OK; }

#define NOTHING(name) int name() { return OK; }
NOTHING(cuStreamCreate) NOTHING(cuStreamDestroy_v2) NOTHING(cuStreamQuery)
NOTHING(cuMemFree_v2) NOTHING(cuMemFreeHost) NOTHING(cuLinkAddData_v2) NOTHING(cuLinkDestroy)
NOTHING(cuMemsetD8Async) NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuFuncSetAttribute)
NOTHING(cuModuleUnload) NOTHING(cuEventCreate) NOTHING(cuEventRecord)
NOTHING(cuEventSynchronize) NOTHING(cuEventElapsedTime) NOTHING(cuEventDestroy_v2)
