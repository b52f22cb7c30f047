// stub_driver.c, with cards that seem to mine Ethash at the speed that stub_card.h gives them.
//
// A search takes as long as it should, and reports the true hashes of its first nonce. The log gets
// "open", "close", and "build" and "search" at each change from one to the other. If card N's
// memory offset is above the number in one of these files, then a search
//   wrong-above   reports a wrong hash, and ends a second late
//   poison-above  faults, and only a new process recovers
//   crash-above   aborts the process
//   freeze-above  suspends the whole process
// With the file `wrong-once`, the next search reports a wrong hash. With `damage-dag`, the next
// check of the DAG finds it damaged.
#pragma GCC optimize("O2")

#define cuDevicePrimaryCtxRetain plain_retain
#define cuDevicePrimaryCtxRelease_v2 plain_release
#define cuMemAlloc_v2 plain_allocate
#define cuMemcpyHtoDAsync_v2 plain_upload
#define cuMemcpyDtoH_v2 plain_download
#define cuLaunchKernel plain_launch
#define cuEventCreate plain_create
#define cuEventRecord plain_record
#define cuEventQuery plain_query
#define cuEventElapsedTime plain_elapsed_time
#include "stub_driver.c"
#undef cuDevicePrimaryCtxRetain
#undef cuDevicePrimaryCtxRelease_v2
#undef cuMemAlloc_v2
#undef cuMemcpyHtoDAsync_v2
#undef cuMemcpyDtoH_v2
#undef cuLaunchKernel
#undef cuEventCreate
#undef cuEventRecord
#undef cuEventQuery
#undef cuEventElapsedTime

#include <limits.h>
#include <signal.h>

#include "stub_card.h"

typedef struct { unsigned words[16]; } Node;

static u64 rotated(u64 lane, int bits) { return lane << bits | lane >> (-bits & 63); }

// The rotations and round constants are generated, as in the specification.
static void keccak_f1600(u64* lanes) {
    unsigned char shift_register = 1;
    for (int round = 0; round < 24; round++) {
        u64 parity[5] = {0};
        for (int i = 0; i < 25; i++) parity[i % 5] ^= lanes[i];
        for (int i = 0; i < 25; i++) lanes[i] ^= parity[(i + 4) % 5] ^ rotated(parity[(i + 1) % 5], 1);

        u64 moved[25] = {lanes[0]};
        for (int step = 0, x = 1, y = 0; step < 24; step++) {
            int next_y = (2 * x + 3 * y) % 5;
            moved[y + 5 * next_y] = rotated(lanes[x + 5 * y], (step + 1) * (step + 2) / 2 % 64);
            x = y;
            y = next_y;
        }
        for (int i = 0; i < 25; i++) {
            int row = i - i % 5;
            lanes[i] = moved[i] ^ (~moved[row + (i + 1) % 5] & moved[row + (i + 2) % 5]);
        }
        for (int bit = 0; bit < 7; bit++) {
            lanes[0] ^= (u64)(shift_register & 1) << ((1 << bit) - 1);
            shift_register = shift_register << 1 ^ (shift_register >> 7) * 0x71;
        }
    }
}

// For an input shorter than one block.
static void keccak(void* hash, int hash_bytes, const void* input, int input_bytes) {
    u64 lanes[25] = {0};
    unsigned char* bytes = memcpy(lanes, input, input_bytes);
    bytes[input_bytes] ^= 0x01;
    bytes[199 - 2 * hash_bytes] ^= 0x80;
    keccak_f1600(lanes);
    memcpy(hash, lanes, hash_bytes);
}

static unsigned fnv(unsigned a, unsigned b) { return a * 0x01000193 ^ b; }

// An allocation's number is in the high bits of its address.
enum { NUMBER_SHIFT = 40, ALLOCATIONS = 256 };
// For a light cache, `cache` is the host's copy. A DAG gets that when it is built.
typedef struct { const Node* cache; unsigned entries; } Allocation;
static __thread Allocation allocations[ALLOCATIONS];
static __thread u64 allocated;
static __thread double busy_until, busy_seconds;
static __thread const char* last_logged;

static Allocation* allocation_at(u64 address) { return &allocations[(address >> NUMBER_SHIFT) % ALLOCATIONS]; }

static Node dag_node(const Allocation* dag, unsigned index) {
    Node node = dag->cache[index % dag->entries];
    node.words[0] ^= index;
    keccak(&node, 64, &node, 64);
    for (unsigned step = 0; step < 256; step++) {
        const Node* parent = &dag->cache[fnv(index ^ step, node.words[step % 16]) % dag->entries];
        for (int i = 0; i < 16; i++) node.words[i] = fnv(node.words[i], parent->words[i]);
    }
    keccak(&node, 64, &node, 64);
    return node;
}

// The kernels' arguments, as far as they are needed. A divisor is given negated.
typedef struct { unsigned ready, offset, mix_hash[8], final_hash[8]; } Slot;
typedef struct { unsigned cancel, started, hashed; Slot first; } Mailbox;
typedef struct { u64 dag, counters; Mailbox* mailbox; unsigned header[8]; u64 nonce, target; unsigned rows[2], size; } Search;
typedef struct { u64 dag, cache, mismatches; unsigned entries[2], parents, first, stride, count, checks; } Slice;

static void hash_first_nonce(const Search* search, Slot* slot) {
    // The seed, and then the mix hash.
    unsigned words[24];
    keccak(words, 64, search->header, 40);
    unsigned mix[32];
    for (int i = 0; i < 32; i++) mix[i] = words[i % 16];
    for (unsigned round = 0; round < 64; round++) {
        unsigned row = fnv(round ^ words[0], mix[round % 32]) % -search->rows[0];
        for (int half = 0; half < 2; half++) {
            Node node = dag_node(allocation_at(search->dag), 2 * row + half);
            for (int i = 0; i < 16; i++) mix[16 * half + i] = fnv(mix[16 * half + i], node.words[i]);
        }
    }
    for (int i = 0; i < 8; i++) {
        words[16 + i] = fnv(fnv(fnv(mix[4 * i], mix[4 * i + 1]), mix[4 * i + 2]), mix[4 * i + 3]);
    }
    memcpy(slot->mix_hash, &words[16], 32);
    keccak(slot->final_hash, 32, words, 96);
    slot->offset = 0;
}

static void log_if_new(const char* text) {
    if (last_logged != text) log_call(cards[current].number, text);
    last_logged = text;
}

// Whether the card has that file, which is then gone.
static int use_up(const char* name) {
    char path[4096];
    path_of(path, name, cards[current].number);
    return unlink(path) == 0;
}

static double next_free_time() {
    double now = seconds_now();
    return now > busy_until ? now : busy_until;
}

static void search(const Search* batch) {
    int card = cards[current].number;
    int offset = value_of("memory-offset", card, 0);
    log_if_new("search");
    if (offset > value_of("crash-above", card, INT_MAX)) abort();
    if (offset > value_of("freeze-above", card, INT_MAX)) raise(SIGSTOP);
    if (offset > value_of("poison-above", card, INT_MAX)) cards[current].poisoned = 1;

    double seconds = batch->size / hashes_per_second(card);
    // The delay keeps a short trial from ending before a busy machine has checked the hash.
    int is_wrong = offset > value_of("wrong-above", card, INT_MAX) || use_up("wrong-once");
    busy_until = next_free_time() + seconds + (is_wrong ? 1 : 0);
    busy_seconds += seconds;
    Slot* slot = &batch->mailbox->first;
    hash_first_nonce(batch, slot);
    slot->mix_hash[0] ^= is_wrong;
    slot->ready = 1;
    batch->mailbox->started = 1;
}

int cuLaunchKernel(long kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void* stream,
                   void** arguments) {
    if (kernel == CEILING_KERNEL) return OK;
    int is_search = kernel == SEARCH_KERNEL;
    reach_stage(is_search ? "search" : "dag", cards[current].number);
    if (is_search) return search(arguments[0]), OK;

    const Slice* slice = arguments[0];
    if (!slice->checks) log_if_new("build");
    *allocation_at(slice->dag) = (Allocation){allocation_at(slice->cache)->cache, -slice->entries[0]};
    return OK;
}

int cuDevicePrimaryCtxRetain(long* context, int device) {
    log_call(cards[device].number, "open");
    last_logged = NULL;
    return plain_retain(context, device);
}
int cuDevicePrimaryCtxRelease_v2(int device) { return log_call(cards[device].number, "close"), OK; }

int cuMemAlloc_v2(u64* address) { return *address = ++allocated << NUMBER_SHIFT, OK; }
int cuMemcpyHtoDAsync_v2(u64 address, const Node* from) {
    if (address % (1ULL << NUMBER_SHIFT) == 0) allocation_at(address)->cache = from;
    return OK;
}
// All that is read back is a check's count of wrong nodes.
int cuMemcpyDtoH_v2(unsigned* wrong_nodes) { return *wrong_nodes = use_up("damage-dag") ? 1000 : 0, OK; }

// The time between two events is the card's alone, without what the host spends on the hash.
typedef struct { double happens_at, busy_seconds; } Event;

int cuEventCreate(Event** event) { return *event = calloc(1, sizeof(Event)), OK; }
int cuEventRecord(Event* event) { return *event = (Event){next_free_time(), busy_seconds}, OK; }
int cuEventQuery(Event* event) {
    if (is_poisoned(current)) return LAUNCH_FAILED;
    return seconds_now() < event->happens_at ? NOT_READY : OK;
}
int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    return *milliseconds = 1000 * (end->busy_seconds - start->busy_seconds), OK;
}
