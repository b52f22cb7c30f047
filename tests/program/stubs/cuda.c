// A CUDA driver with no GPU behind it. It runs no kernel.
//
// cards.h tells of STUB_CARDS, and of the files gone-N and slow-at-boost-N. The other variables:
//   STUB_MINES   the cards seem to mine Ethash, and no other algorithm, at the speed that cards.h
//                gives them: a search takes as long as it should, and reports the true hashes of its
//                first nonce. Without this, a search never ends and finds nothing
//   STUB_POISON  every card's search faults, and only a new process recovers
//   CUDA_VISIBLE_DEVICES  the places of the only cards to list, as single digits
//   STUB_LINKS   the driver can turn PTX into machine code ahead of loading it
//
// Files in the folder STUB_FAULTS, each with -N after its name for card N:
//   nameless      asking for its name fails
//   name          its name, which is otherwise "Stub" and its architecture
//   poison        as STUB_POISON, for this card
//   spoil         the same, but every card then has the error
//   endless       each search goes on for ever, as without STUB_MINES
//   lie           each search ends at once, with eight wrong results
//   hang-STAGE    the call never returns. STAGE is address, name, open, load, dag, search or
//                 close; or init, with N = 0
//   crash-STAGE   the process aborts there
//   freeze-STAGE  the whole process is suspended there
//   damage-dag    the next check of the DAG finds it damaged, and the file is then removed
//   wrong-once    with STUB_MINES, the next search reports a wrong hash, and the file is then removed
// While the card's memory offset is above the number in one of these, a search
//   wrong-above   with STUB_MINES, reports a wrong hash, and ends a second late
//   poison-above  faults, and only a new process recovers
//   crash-above   aborts the process
//   freeze-above  suspends the whole process
//
// The file `calls` gets "open" and "close", and "build" and "search" at each change from one to the
// other. Standard error gets a line at each link, load, close and hang, at each change of the size of
// a fetch, and at each wish to reserve addresses.
#ifndef _WIN32
#include <sys/prctl.h>
#endif

#include "cards.h"
#include "ethash.h"

enum { OK, NOT_READY = 600, LAUNCH_FAILED = 719, NOT_SUPPORTED = 801 };

// A device is its place in these.
static Card cards[MOST_CARDS];
static int has_faulted[MOST_CARDS];
static int card_count, is_started, is_spoiled;

// Each card has a thread of its own in the program, so its context's state is that thread's.
static __thread int current, searches_for_ever;
static __thread double busy_until, busy_seconds;
static __thread const char* last_logged;

static void reach(const char* stage, int device) { reach_stage(stage, cards[device].number, SIGABRT); }
static int is_poisoned(int device) { return is_spoiled || has_faulted[device]; }

// The list of cards

int cuDriverGetVersion(int* version) { return *version = 13000, OK; }
static int find_visible_cards(void) {
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    int on_bus = find_cards(cards);
    int count = 0;
    for (int i = 0; i < on_bus; i++) {
        if (!visible || strchr(visible, '0' + cards[i].place)) cards[count++] = cards[i];
    }
    return count;
}
int cuInit(unsigned flags) {
    reach_stage("init", 0, SIGABRT);
    if (!is_started) card_count = find_visible_cards();
    return is_started = 1, OK;
}
int cuDeviceGetCount(int* count) { return *count = card_count, OK; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetName(char* name, int size, int device) {
    reach("name", device);
    if (has("nameless", cards[device].number)) return LAUNCH_FAILED;
    FILE* named = fopen(path_of("name", cards[device].number).text, "r");
    if (named) return fgets(name, size, named), fclose(named), OK;
    return snprintf(name, size, "Stub %d", cards[device].arch), OK;
}
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, cards[device].place, 16), OK; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = (size_t)cards[device].mib << 20, OK; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    reach("address", device);
    switch (attribute) {
        case 16: return *value = 80, OK;                       // multiprocessors
        case 33: return *value = cards[device].bus, OK;        // PCI bus
        case 34: return *value = cards[device].slot, OK;       // PCI device
        case 39: return *value = 1536, OK;                     // threads per multiprocessor
        case 75: return *value = cards[device].arch / 10, OK;  // compute capability
        case 76: return *value = cards[device].arch % 10, OK;
        case 97: return *value = 48 * 1024, OK;                // shared memory per block
        case 102: fputs("stub is asked for addresses\n", stderr);  // whether they can be reserved: no
        default: return *value = 0, OK;
    }
}

// Contexts

int cuDevicePrimaryCtxRetain(long* context, int device) {
    log_call(cards[device].number, "open");
    reach("open", device);
    *context = device + 1;
    searches_for_ever = 0;
    last_logged = NULL;
    return is_poisoned(device) ? LAUNCH_FAILED : OK;
}
int cuDevicePrimaryCtxRelease_v2(int device) {
    reach("close", device);
    log_call(cards[device].number, "close");
    return fprintf(stderr, "stub closes card %d\n", cards[device].number), OK;
}
int cuCtxGetLimit(size_t* value) { return *value = 64, OK; }
int cuCtxSetLimit(int limit, size_t value) { return fprintf(stderr, "stub fetches %zu bytes\n", value), OK; }
int cuCtxSetCurrent(long context) { return current = context - 1, OK; }

// Memory

// An allocation's number is in the high bits of its address. That of a light cache keeps the host's
// copy, and that of a DAG gets it when the DAG is built.
enum { NUMBER_SHIFT = 40, ALLOCATIONS = 256 };
static __thread Dag allocations[ALLOCATIONS];
static __thread u64 allocated;

static Dag* allocation_at(u64 address) { return &allocations[(address >> NUMBER_SHIFT) % ALLOCATIONS]; }

int cuMemGetInfo_v2(size_t* free, size_t* total) { return cuDeviceTotalMem_v2(free, current); }
int cuMemAlloc_v2(u64* address) { return *address = ++allocated << NUMBER_SHIFT, OK; }
int cuMemHostAlloc(void** pointer, size_t bytes) { return *pointer = malloc(bytes), OK; }
int cuMemHostGetDevicePointer_v2(void** address, void* pointer) { return *address = pointer, OK; }
int cuMemcpyHtoDAsync_v2(u64 address, const Node* from) {
    if (address % (1ULL << NUMBER_SHIFT) == 0) allocation_at(address)->cache = from;
    return OK;
}
// All that mining reads back is a check's count of wrong nodes.
int cuMemcpyDtoH_v2(unsigned* to, u64 from, size_t bytes) {
    memset(to, 0, bytes);
    if (use_up("damage-dag", cards[current].number)) *to = 1000;
    return OK;
}

// Modules

int cuLinkCreate_v2() { return getenv("STUB_LINKS") ? OK : NOT_SUPPORTED; }
int cuLinkComplete(void* state, const char** code, size_t* bytes) {
    char thread[16];
    prctl(PR_GET_NAME, thread);
    fprintf(stderr, "stub links on thread %s\n", thread);
    return *code = "\177ELF", *bytes = 4, OK;
}

int cuModuleLoadData(void** module, const char* image) {
    reach("load", current);
    return fprintf(stderr, "stub %d loads %s\n", cards[current].arch, image[0] == 0x7f ? "a CUBIN" : "PTX"), OK;
}
enum { DAG_KERNEL, SEARCH_KERNEL, OTHER_KERNEL };
int cuModuleGetFunction(long* kernel, void* module, const char* name) {
    *kernel = strstr(name, "search") ? SEARCH_KERNEL : strstr(name, "dag") ? DAG_KERNEL : OTHER_KERNEL;
    return OK;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 1, OK; }

// Kernels

// Their arguments, as far as they are needed. A divisor is given negated.
typedef struct { unsigned ready, offset; Hashes hashes; } Slot;
typedef struct { unsigned cancel, started, hashed; Slot slots[8]; } Mailbox;
typedef struct { u64 dag, counters; Mailbox* mailbox; unsigned header[8]; u64 nonce, target; unsigned rows[2], size; } Search;
typedef struct { u64 dag, cache, mismatches; unsigned entries[2], parents, first, stride, count, checks; } Slice;

static void log_if_new(const char* text) {
    if (last_logged != text) log_call(cards[current].number, text);
    last_logged = text;
}

static double next_free_time(void) {
    double now = seconds_now();
    return now > busy_until ? now : busy_until;
}

static int is_offset_above(const char* name, int card) {
    return value_of("memory-offset", card, 0) > value_of(name, card, INT_MAX);
}

static void report_wrong_results(Mailbox* mailbox) {
    for (int i = 0; i < 8; i++) {
        mailbox->slots[i].offset = i;
        mailbox->slots[i].ready = 1;
    }
}

static void mine(const Search* batch, int card) {
    double seconds = batch->size / hashes_per_second(card);
    // The delay keeps a short trial from ending before a busy machine has checked the hash.
    int is_wrong = is_offset_above("wrong-above", card) || use_up("wrong-once", card);
    busy_until = next_free_time() + seconds + (is_wrong ? 1 : 0);
    busy_seconds += seconds;

    Slot* slot = &batch->mailbox->slots[0];
    slot->hashes = ethash(allocation_at(batch->dag), -batch->rows[0], batch->header);
    slot->hashes.mix[0] ^= is_wrong;
    slot->offset = 0;
    slot->ready = 1;
    batch->mailbox->started = 1;
}

static void search(const Search* batch) {
    int card = cards[current].number;
    reach("search", current);
    log_if_new("search");
    if (is_offset_above("crash-above", card)) abort();
    if (is_offset_above("freeze-above", card)) raise(SIGSTOP);
    if (getenv("STUB_POISON") || has("poison", card) || is_offset_above("poison-above", card)) has_faulted[current] = 1;
    if (has("spoil", card)) is_spoiled = 1;

    if (has("lie", card)) {
        report_wrong_results(batch->mailbox);
    } else if (getenv("STUB_MINES") && !has("endless", card)) {
        mine(batch, card);
    } else {
        searches_for_ever = 1;
    }
}

static void build_or_check(const Slice* slice) {
    reach("dag", current);
    if (!slice->checks) log_if_new("build");
    *allocation_at(slice->dag) = (Dag){allocation_at(slice->cache)->cache, -slice->entries[0]};
}

int cuLaunchKernel(long kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void* stream,
                   void** arguments) {
    if (kernel == SEARCH_KERNEL) search(arguments[0]);
    if (kernel == DAG_KERNEL) build_or_check(arguments[0]);
    return OK;
}

// Events

// The time between two events is the card's alone, without what the host spends on the hash.
typedef struct { double happens_at, busy_seconds; } Event;

int cuEventCreate(Event** event) { return *event = calloc(1, sizeof(Event)), OK; }
int cuEventDestroy_v2(Event* event) { return free(event), OK; }
int cuEventRecord(Event* event) { return *event = (Event){next_free_time(), busy_seconds}, OK; }
int cuEventQuery(Event* event) {
    if (is_poisoned(current)) return LAUNCH_FAILED;
    return searches_for_ever || seconds_now() < event->happens_at ? NOT_READY : OK;
}
int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    return *milliseconds = 1000 * (end->busy_seconds - start->busy_seconds), OK;
}

#define NOTHING(name) int name() { return OK; }
NOTHING(cuStreamCreate) NOTHING(cuStreamDestroy_v2) NOTHING(cuStreamQuery)
NOTHING(cuMemFree_v2) NOTHING(cuMemFreeHost) NOTHING(cuMemsetD8Async)
NOTHING(cuLinkAddData_v2) NOTHING(cuLinkDestroy) NOTHING(cuModuleUnload)
NOTHING(cuFuncSetAttribute) NOTHING(cuEventSynchronize)
