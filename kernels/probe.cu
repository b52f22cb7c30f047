// Times the way from each multiprocessor to a few places in memory. An atomic goes to the part of
// the L2 cache that owns its address, so its time tells near from far.
#include "config.cuh"  // generated: BLOCK_THREADS, BLOCKS_PER_SM
#include "mirror.cuh"

constexpr u32 PLACES = 32;
constexpr u32 REPEATS = 8;

// One multiprocessor's. The host zeroes them first.
struct Timings {
    u32 is_taken;
    u32 cycles[PLACES];
};

// src/device/gpu/abi.rs mirrors this struct.
struct Probe {
    char* memory;  // whose content is lost
    Timings* timings;
    u32 offsets[PLACES];
};

// The fastest of several, since other traffic can only add to the time.
DEVICE u32 time_an_atomic(u32* word) {
#ifdef __CUDA_ARCH__
    u32 fastest = ~0u;
    u32 value = 0;
    u32 before = 0;
#pragma unroll 1
    for (u32 i = 0; i < REPEATS; i++) {
        // Each needs the one before to have come back, so they leave a round trip apart.
        u32 now;
        asm volatile("atom.global.exch.b32 %0, [%2], %0;\n\tmov.u32 %1, %%clock;"
                     : "+r"(value), "=r"(now)
                     : "l"(word)
                     : "memory");
        if (i > 1) fastest = min(fastest, now - before);
        before = now;
    }
    return fastest;
#else
    return shim::cycles_to(word);
#endif
}

// There are more blocks than multiprocessors, and the first on each does the work.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, BLOCKS_PER_SM) probe(const Probe probe) {
    if (threadIdx.x != 0) return;
    const u32 sm = my_sm();
    Timings& mine = probe.timings[sm];
    if (atomicAdd(&mine.is_taken, 1) != 0) return;

#pragma unroll 1
    for (u32 i = 0; i < PLACES; i++) {
        // Each starts elsewhere, so that they do not all queue at one address.
        const u32 place = (i + sm) % PLACES;
        mine.cycles[place] = time_an_atomic((u32*)(probe.memory + probe.offsets[place]));
    }
}
