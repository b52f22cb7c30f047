// An NVML whose cards can be set, with no GPU behind it. stub_card.h says where their state is.
//
// Every call of a setter is logged as "KNOB VALUE", even if it fails. 0 is no lock, and for a fan
// the card's own control. These files change how card N behaves:
//   refuse-KNOB   setting it fails with the code in the file; `refuse-all` is for every knob
//   fail-KNOB     the same for one call, and the file is then removed
//   hang-KNOB     the next call that sets it never returns, and the file is then removed
//   lacks-KNOB    its range cannot be read; with `lacks-energy`, it has no energy counter
//   celsius       the core's temperature; 0 makes the reading fail
//   slow-kill     at the next such reading the process is killed, and takes a second to end
// With -DDRIVER=535 or 470, the calls that such a driver lacks are left out.
#include <signal.h>
#include <string.h>

#include "stub_card.h"

#ifndef DRIVER
#define DRIVER 580
#endif

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, VERSION_MISMATCH = 25 };
enum { CLOCK_MEMORY = 2, FANS = 2 };
typedef unsigned long long u64;
// A handle is the card's number.
typedef long Card;

static int has_for(const char* kind, const char* knob, Card card, int* code) {
    char name[64];
    sprintf(name, "%s-%s", kind, knob);
    *code = value_of(name, card, NOT_SUPPORTED);
    if (!has(name, card)) return 0;
    char path[4096];
    path_of(path, name, card);
    if (!strcmp(kind, "fail") || !strcmp(kind, "hang")) unlink(path);
    return 1;
}

static int set(Card card, const char* knob, int value, int is_in_range) {
    char text[64];
    sprintf(text, "%s %d", knob, value);
    log_call(card, text);
    int code;
    if (has_for("refuse", "all", card, &code) || has_for("refuse", knob, card, &code)) return code;
    if (has_for("fail", knob, card, &code)) return code;
    if (has_for("hang", knob, card, &code)) {
        for (;;) pause();
    }
    if (!is_in_range) return INVALID_ARGUMENT;

    // Written beside it first, since the other stub may read it at any moment.
    char path[4096], draft[4096];
    path_of(path, knob, card);
    path_of(draft, "draft", card);
    FILE* file = fopen(draft, "w");
    fprintf(file, "%d", value);
    fclose(file);
    rename(draft, path);
    return OK;
}

static int give_range(Card card, const char* knob, int* least, int from, int* most, int to) {
    int code;
    if (has_for("lacks", knob, card, &code)) return code;
    *least = from;
    *most = to;
    return OK;
}

int nvmlInit_v2() { return OK; }
int nvmlShutdown() { return OK; }

// stub_driver.c fills a card's UUID with its place in STUB_CARDS, which is in reverse order.
int nvmlDeviceGetHandleByUUID(const char* uuid, Card* card) {
    unsigned place;
    sscanf(uuid, "GPU-%2x", &place);
    *card = -(long)place;
    for (const char* at = getenv("STUB_CARDS"); *at; at++) *card += *at == ',';
    return OK;
}

// As when the driver is slow to free the cards: the pipes have closed, but there is no exit status yet.
static void die_slowly() {
    close(STDOUT_FILENO);
    sleep(1);
    raise(SIGKILL);
}

int nvmlDeviceGetTemperature(Card card, int sensor, int* celsius) {
    char path[4096];
    path_of(path, "slow-kill", card);
    if (unlink(path) == 0) die_slowly();
    *celsius = value_of("celsius", card, 60);
    return *celsius ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetClockInfo(Card card, int clock, int* mhz) {
    return *mhz = clock == CLOCK_MEMORY ? memory_mhz(card) : core_mhz(card), OK;
}
int nvmlDeviceGetPowerUsage(Card card, int* milliwatts) { return *milliwatts = 1000 * watts_at(core_mhz(card)), OK; }
int nvmlDeviceGetTotalEnergyConsumption(Card card, u64* millijoules) {
    static double joules[16], counted_until[16];
    if (has("lacks-energy", card)) return NOT_SUPPORTED;
    double now = seconds_now();
    joules[card] += (now - counted_until[card]) * watts_at(core_mhz(card));
    counted_until[card] = now;
    return *millijoules = 1000 * joules[card], OK;
}

int nvmlDeviceGetPowerManagementLimit(Card card, int* milliwatts) {
    return *milliwatts = value_of("power-limit", card, DEFAULT_MILLIWATTS), OK;
}
int nvmlDeviceGetPowerManagementLimitConstraints(Card card, int* least, int* most) {
    return give_range(card, "power-limit", least, 100000, most, 250000);
}
int nvmlDeviceSetPowerManagementLimit(Card card, int milliwatts) {
    return set(card, "power-limit", milliwatts, milliwatts >= 100000 && milliwatts <= 250000);
}

int nvmlDeviceGetMinMaxClockOfPState(Card card, int clock, int state, int* least, int* most) {
    return give_range(card, "core-lock", least, LEAST_CORE_MHZ, most, 2100);
}
int nvmlDeviceSetGpuLockedClocks(Card card, int least, int most) { return set(card, "core-lock", most, least == most); }
int nvmlDeviceResetGpuLockedClocks(Card card) { return set(card, "core-lock", 0, 1); }

int nvmlDeviceGetSupportedMemoryClocks(Card card, int* count, int* clocks) {
    return *count = 2, give_range(card, "memory-lock", &clocks[1], 405, &clocks[0], MEMORY_MHZ);
}
int nvmlDeviceSetMemoryLockedClocks(Card card, int least, int most) { return set(card, "memory-lock", most, least == most); }
int nvmlDeviceResetMemoryLockedClocks(Card card) { return set(card, "memory-lock", 0, 1); }

#if DRIVER >= 520
static const char* const FAN_NAMES[FANS] = {"fan0", "fan1"};

int nvmlDeviceGetNumFans(Card card, int* count) { return *count = has("lacks-fan", card) ? 0 : FANS, OK; }
int nvmlDeviceGetMinMaxFanSpeed(Card card, int* least, int* most) { return give_range(card, "fan", least, 30, most, 100); }
int nvmlDeviceGetTargetFanSpeed(Card card, int fan, int* percent) { return *percent = value_of(FAN_NAMES[fan], card, 0), OK; }
int nvmlDeviceGetFanControlPolicy_v2(Card card, int fan, int* is_manual) { return *is_manual = value_of(FAN_NAMES[fan], card, 0) > 0, OK; }
int nvmlDeviceSetFanSpeed_v2(Card card, int fan, int percent) { return set(card, FAN_NAMES[fan], percent, percent >= 30 && percent <= 100); }
int nvmlDeviceSetDefaultFanSpeed_v2(Card card, int fan) { return set(card, FAN_NAMES[fan], 0, 1); }

static const char* offset_name(int clock) { return clock == CLOCK_MEMORY ? "memory-offset" : "core-offset"; }
static int greatest_offset(int clock) { return clock == CLOCK_MEMORY ? 6000 : 1000; }
static int get_offset(Card card, int clock, int* mhz) { return *mhz = value_of(offset_name(clock), card, 0), OK; }
static int get_offset_range(Card card, int clock, int* least, int* most) {
    return give_range(card, offset_name(clock), least, -1000, most, greatest_offset(clock));
}
static int set_offset(Card card, int clock, int mhz) {
    return set(card, offset_name(clock), mhz, mhz >= -1000 && mhz <= greatest_offset(clock));
}
#endif

#if DRIVER >= 555
typedef struct { int version, clock, state, mhz, least, most; } Offset;

int nvmlDeviceGetClockOffsets(Card card, Offset* offset) {
    if (offset->version != 0x01000018) return VERSION_MISMATCH;
    get_offset(card, offset->clock, &offset->mhz);
    return get_offset_range(card, offset->clock, &offset->least, &offset->most);
}
int nvmlDeviceSetClockOffsets(Card card, Offset* offset) {
    if (offset->version != 0x01000018) return VERSION_MISMATCH;
    return offset->state == 0 ? set_offset(card, offset->clock, offset->mhz) : INVALID_ARGUMENT;
}
#elif DRIVER >= 520
int nvmlDeviceGetGpcClkVfOffset(Card card, int* mhz) { return get_offset(card, 0, mhz); }
int nvmlDeviceGetMemClkVfOffset(Card card, int* mhz) { return get_offset(card, CLOCK_MEMORY, mhz); }
int nvmlDeviceGetGpcClkMinMaxVfOffset(Card card, int* least, int* most) { return get_offset_range(card, 0, least, most); }
int nvmlDeviceGetMemClkMinMaxVfOffset(Card card, int* least, int* most) { return get_offset_range(card, CLOCK_MEMORY, least, most); }
int nvmlDeviceSetGpcClkVfOffset(Card card, int mhz) { return set_offset(card, 0, mhz); }
int nvmlDeviceSetMemClkVfOffset(Card card, int mhz) { return set_offset(card, CLOCK_MEMORY, mhz); }
#endif
