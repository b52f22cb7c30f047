// An NVML whose cards can be read and set, with no GPU behind it.
//
// cards.h tells of STUB_CARDS, of the files gone-N and slow-at-boost-N, and of where settings are kept.
// Built with -DDRIVER=535 or 470, this lacks the calls that such a driver lacks, and wraps
// negative offsets as it does.
//
// A KNOB is power-limit, core-lock, memory-lock, fan0, fan1, core-offset or memory-offset. Every call
// of a setter is logged in `calls` as "KNOB VALUE", even if it fails. 0 is no lock, and for a fan the
// card's own control.
//
// Files in the folder STUB_FAULTS, each with -N after its name for card N:
//   refuse-KNOB     setting it fails with the code in the file; `refuse-all` is for every knob
//   fail-KNOB       the same for one call, and the file is then removed
//   hang-KNOB       the next call that sets it never returns, and the file is then removed
//   stuck-KNOB      the same for every call, for as long as the file is there
//   lacks-KNOB      its range cannot be read, with the code in the file. `lacks-fan` is for both fans
//   unknown-KNOB    every call about that offset answers NOT_FOUND, as for some GTX 10 cards
//   hides-offsets   every offset reads as 0
//   rounds-offsets  an offset is rounded down to a multiple of 15
//   init-fails      with no -N: the library cannot be initialised
//   lacks-energy    the card has no energy counter
//   energy-reset    its counter starts again from zero, and the file is then removed
//   celsius         the core's temperature, which is otherwise 60. With 0, the reading fails
//   slow-kill       at the next such reading the process is killed, and takes a second to end
//   memory-celsius  the memory's temperature. With no file, the card has no such sensor
//   fan-speed       the fans' speed in percent. With no file, the card has no such sensor
//   throttled       NVML's bits for what holds the clocks down, such as 4 for the power limit
//   other-program   process 424242, /home/private-user/game, holds 1 GiB on the card
#include "cards.h"

#ifndef DRIVER
#define DRIVER 580
#endif

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { DRIVER_NOT_LOADED = 9, VERSION_MISMATCH = 25 };
enum { CLOCK_MEMORY = 2, FANS = 2 };
typedef unsigned long long u64;
// The card's number.
typedef long Handle;

static Card cards[MOST_CARDS];
static int card_count;

// Not in nvmlInit, which the program calls again while its other threads use the list.
__attribute__((constructor)) static void start(void) { card_count = find_cards(cards); }

int nvmlInit_v2() { return has("init-fails", NO_CARD) ? DRIVER_NOT_LOADED : OK; }
int nvmlShutdown() { return OK; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return snprintf(text, size, "%d.0", DRIVER), OK; }

int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* card) {
    unsigned place;
    if (sscanf(uuid, "GPU-%2x", &place) != 1) return INVALID_ARGUMENT;
    for (int i = 0; i < card_count; i++) {
        if (cards[i].place == place) return *card = cards[i].number, OK;
    }
    return NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, Handle* card) {
    unsigned bus, slot;
    if (sscanf(address, "%*x:%x:%x", &bus, &slot) != 2) return INVALID_ARGUMENT;
    for (int i = 0; i < card_count; i++) {
        if (cards[i].bus == bus && cards[i].slot == slot) return *card = cards[i].number, OK;
    }
    return NOT_FOUND;
}

// The code in the file KIND-KNOB, or OK if there is no such file.
static int planted_error(const char* kind, const char* knob, Handle card) {
    Name name = joined(kind, knob);
    return has(name.text, card) ? value_of(name.text, card, NOT_SUPPORTED) : OK;
}

static int set(Handle card, const char* knob, int value, int is_in_range) {
    char text[64];
    sprintf(text, "%s %d", knob, value);
    log_call(card, text);

    int error = planted_error("refuse", "all", card);
    if (!error) error = planted_error("refuse", knob, card);
    if (error) return error;
    error = planted_error("fail", knob, card);
    if (error) return use_up(joined("fail", knob).text, card), error;
    if (use_up(joined("hang", knob).text, card) || has(joined("stuck", knob).text, card)) hang();
    if (!is_in_range) return INVALID_ARGUMENT;
    return store(knob, card, value), OK;
}

static int give_range(Handle card, const char* knob, int* least, int from, int* most, int to) {
    int error = planted_error("lacks", knob, card);
    if (error) return error;
    *least = from;
    *most = to;
    return OK;
}

// As when the driver is slow to free the cards: the pipes have closed, but there is no exit status yet.
static void die_slowly() {
    close(STDOUT_FILENO);
    sleep(1);
    raise(SIGKILL);
}

static int read_sensor(const char* name, Handle card, int otherwise, int* value) {
    *value = value_of(name, card, otherwise);
    return *value ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetTemperature(Handle card, int sensor, int* celsius) {
    if (use_up("slow-kill", card)) die_slowly();
    return read_sensor("celsius", card, 60, celsius);
}
int nvmlDeviceGetFanSpeed_v2(Handle card, int fan, int* percent) { return read_sensor("fan-speed", card, 0, percent); }
int nvmlDeviceGetCurrentClocksThrottleReasons(Handle card, u64* reasons) {
    return *reasons = value_of("throttled", card, 0), OK;
}

typedef struct { unsigned id, scope; long long timestamp, latency; int type, status, value, rest; } Field;

int nvmlDeviceGetFieldValues(Handle card, int count, Field* fields) {
    enum { MEMORY_TEMPERATURE = 82, UNSIGNED_INT = 1 };
    for (Field* field = fields; field < fields + count; field++) {
        field->type = UNSIGNED_INT;
        field->status = NOT_SUPPORTED;
        if (field->id == MEMORY_TEMPERATURE) field->status = read_sensor("memory-celsius", card, 0, &field->value);
    }
    return OK;
}

typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } Process;

int nvmlDeviceGetComputeRunningProcesses_v3(Handle card, unsigned* count, Process* processes) {
    unsigned room = *count;
    *count = has("other-program", card);
    if (room < *count) return INSUFFICIENT_SIZE;
    if (*count) processes[0] = (Process){424242, 1 << 30, -1, -1};
    return OK;
}
int nvmlSystemGetProcessName(unsigned pid, char* name, unsigned size) {
    return snprintf(name, size, "/home/private-user/game"), OK;
}

int nvmlDeviceGetClockInfo(Handle card, int clock, int* mhz) {
    return *mhz = clock == CLOCK_MEMORY ? memory_mhz(card) : core_mhz(card), OK;
}
int nvmlDeviceGetPowerUsage(Handle card, int* milliwatts) { return *milliwatts = 1000 * watts_at(core_mhz(card)), OK; }
int nvmlDeviceGetTotalEnergyConsumption(Handle card, u64* millijoules) {
    static double joules[MOST_CARDS], counted_until[MOST_CARDS];
    if (has("lacks-energy", card)) return NOT_SUPPORTED;
    double now = seconds_now();
    joules[card] += (now - counted_until[card]) * watts_at(core_mhz(card));
    counted_until[card] = now;
    if (use_up("energy-reset", card)) joules[card] = 0;
    return *millijoules = 1000 * joules[card], OK;
}

int nvmlDeviceGetPowerManagementLimit(Handle card, int* milliwatts) {
    return *milliwatts = value_of("power-limit", card, DEFAULT_MILLIWATTS), OK;
}
int nvmlDeviceGetPowerManagementDefaultLimit(Handle card, int* milliwatts) { return *milliwatts = DEFAULT_MILLIWATTS, OK; }
int nvmlDeviceGetPowerManagementLimitConstraints(Handle card, int* least, int* most) {
    return give_range(card, "power-limit", least, 100000, most, 250000);
}
int nvmlDeviceSetPowerManagementLimit(Handle card, int milliwatts) {
    return set(card, "power-limit", milliwatts, milliwatts >= 100000 && milliwatts <= 250000);
}

int nvmlDeviceGetMinMaxClockOfPState(Handle card, int clock, int state, int* least, int* most) {
    return give_range(card, "core-lock", least, LEAST_CORE_MHZ, most, 2100);
}
int nvmlDeviceSetGpuLockedClocks(Handle card, int least, int most) { return set(card, "core-lock", most, least == most); }
int nvmlDeviceResetGpuLockedClocks(Handle card) { return set(card, "core-lock", 0, 1); }

int nvmlDeviceGetSupportedMemoryClocks(Handle card, int* count, int* clocks) {
    return *count = 2, give_range(card, "memory-lock", &clocks[1], 405, &clocks[0], MEMORY_MHZ);
}
int nvmlDeviceSetMemoryLockedClocks(Handle card, int least, int most) { return set(card, "memory-lock", most, least == most); }
int nvmlDeviceResetMemoryLockedClocks(Handle card) { return set(card, "memory-lock", 0, 1); }

#if DRIVER >= 520
static const char* const FAN_NAMES[FANS] = {"fan0", "fan1"};

int nvmlDeviceGetNumFans(Handle card, int* count) { return *count = has("lacks-fan", card) ? 0 : FANS, OK; }
int nvmlDeviceGetMinMaxFanSpeed(Handle card, int* least, int* most) { return give_range(card, "fan", least, 30, most, 100); }
int nvmlDeviceGetTargetFanSpeed(Handle card, int fan, int* percent) { return *percent = value_of(FAN_NAMES[fan], card, 0), OK; }
int nvmlDeviceGetFanControlPolicy_v2(Handle card, int fan, int* is_manual) { return *is_manual = value_of(FAN_NAMES[fan], card, 0) > 0, OK; }
int nvmlDeviceSetFanSpeed_v2(Handle card, int fan, int percent) { return set(card, FAN_NAMES[fan], percent, percent >= 30 && percent <= 100); }
int nvmlDeviceSetDefaultFanSpeed_v2(Handle card, int fan) { return set(card, FAN_NAMES[fan], 0, 1); }

static const char* offset_name(int clock) { return clock == CLOCK_MEMORY ? "memory-offset" : "core-offset"; }
static int least_offset(int clock) { return clock == CLOCK_MEMORY ? -2000 : -1000; }
static int greatest_offset(int clock) { return clock == CLOCK_MEMORY ? 6000 : 1000; }
static int is_unknown(Handle card, int clock) { return has(joined("unknown", offset_name(clock)).text, card); }

// Before 555 the driver divides an unsigned number of kHz, which for memory is half of the offset.
static int as_reported(int clock, int mhz) {
    if (DRIVER >= 555) return mhz;
    int halves = clock == CLOCK_MEMORY ? 2 : 1;
    unsigned khz = mhz * 1000 / halves;
    return halves * (khz / 1000);
}

static int get_offset(Handle card, int clock, int* mhz) {
    if (is_unknown(card, clock)) return NOT_FOUND;
    *mhz = has("hides-offsets", card) ? 0 : as_reported(clock, value_of(offset_name(clock), card, 0));
    return OK;
}
static int get_offset_range(Handle card, int clock, int* least, int* most) {
    if (is_unknown(card, clock)) return NOT_FOUND;
    int from = as_reported(clock, least_offset(clock));
    return give_range(card, offset_name(clock), least, from, most, greatest_offset(clock));
}
static int set_offset(Handle card, int clock, int mhz) {
    if (is_unknown(card, clock)) return NOT_FOUND;
    if (has("rounds-offsets", card)) mhz -= mhz % 15;
    return set(card, offset_name(clock), mhz, mhz >= least_offset(clock) && mhz <= greatest_offset(clock));
}
#endif

#if DRIVER >= 555
typedef struct { int version, clock, state, mhz, least, most; } Offset;

int nvmlDeviceGetClockOffsets(Handle card, Offset* offset) {
    if (offset->version != 0x01000018) return VERSION_MISMATCH;
    get_offset(card, offset->clock, &offset->mhz);
    return get_offset_range(card, offset->clock, &offset->least, &offset->most);
}
int nvmlDeviceSetClockOffsets(Handle card, Offset* offset) {
    if (offset->version != 0x01000018) return VERSION_MISMATCH;
    return offset->state == 0 ? set_offset(card, offset->clock, offset->mhz) : INVALID_ARGUMENT;
}
#elif DRIVER >= 520
int nvmlDeviceGetGpcClkVfOffset(Handle card, int* mhz) { return get_offset(card, 0, mhz); }
int nvmlDeviceGetMemClkVfOffset(Handle card, int* mhz) { return get_offset(card, CLOCK_MEMORY, mhz); }
int nvmlDeviceGetGpcClkMinMaxVfOffset(Handle card, int* least, int* most) { return get_offset_range(card, 0, least, most); }
int nvmlDeviceGetMemClkMinMaxVfOffset(Handle card, int* least, int* most) { return get_offset_range(card, CLOCK_MEMORY, least, most); }
int nvmlDeviceSetGpcClkVfOffset(Handle card, int mhz) { return set_offset(card, 0, mhz); }
int nvmlDeviceSetMemClkVfOffset(Handle card, int mhz) { return set_offset(card, CLOCK_MEMORY, mhz); }
#endif
