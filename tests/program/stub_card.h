// The simulated card that stub_nvml.c sets and stub_driver_mining.c mines on.
//
// Its state is in the folder STUB_FAULTS, and so outlives every process: the file NAME-N holds a
// number for card N, and with no file the card has its default. Both stubs append to `calls` there.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_MILLIWATTS = 220000, BOOST_MHZ = 1800, LEAST_CORE_MHZ = 210, MEMORY_MHZ = 7000 };

static void path_of(char* path, const char* name, int card) {
    sprintf(path, "%s/%s-%d", getenv("STUB_FAULTS"), name, card);
}

static int has(const char* name, int card) {
    char path[4096];
    path_of(path, name, card);
    return access(path, F_OK) == 0;
}

static int value_of(const char* name, int card, int otherwise) {
    char path[4096];
    path_of(path, name, card);
    FILE* file = fopen(path, "r");
    if (!file) return otherwise;
    int value;
    if (fscanf(file, "%d", &value) != 1) value = otherwise;
    fclose(file);
    return value;
}

static void log_call(int card, const char* text) {
    char path[4096];
    sprintf(path, "%s/calls", getenv("STUB_FAULTS"));
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(file, "%d %s\n", card, text);
    close(file);
}

static double seconds_now() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static double watts_at(int core_mhz) {
    double volts = core_mhz > 1200 ? 1 + (core_mhz - 1200) * 0.0006 : 1;
    return 50 + 0.05 * core_mhz * volts * volts;
}

// The power limit holds by lowering the clock.
static int core_mhz(int card) {
    int lock = value_of("core-lock", card, 0);
    int mhz = lock ? lock : BOOST_MHZ;
    double limit = value_of("power-limit", card, DEFAULT_MILLIWATTS) / 1000.0;
    while (mhz > LEAST_CORE_MHZ && watts_at(mhz) > limit) mhz -= 15;
    return mhz;
}

static int memory_mhz(int card) { return MEMORY_MHZ + value_of("memory-offset", card, 0) / 2; }

// With no offset, the core holds the memory back below 1100 MHz. With the file `slow-at-boost`, a
// card is twenty times slower at its full clock than below it.
static double hashes_per_second(int card) {
    if (core_mhz(card) == BOOST_MHZ && has("slow-at-boost", card)) return 44e6 / 20;
    double by_memory = 44e6 * memory_mhz(card) / MEMORY_MHZ;
    double by_core = 40e3 * core_mhz(card);
    return by_memory < by_core ? by_memory : by_core;
}
