// The Keccak permutation, on 32-bit lanes for ProgPoW and on 64-bit lanes for Ethash and the DAG.
#pragma once
#include "common.cuh"
#include "config.cuh"  // generated: QUICK

// A 64-bit lane as two registers. Written this way, each rotation is two funnel shifts.
struct Wide {
    u32 low, high;
};

DEVICE Wide operator^(Wide a, Wide b) { return {a.low ^ b.low, a.high ^ b.high}; }

DEVICE Wide rotl(Wide x, u32 bits) {
    const u32 low = bits & 32 ? x.high : x.low, high = bits & 32 ? x.low : x.high;
    return {__funnelshift_l(high, low, bits), __funnelshift_l(low, high, bits)};
}

// One instruction. Left alone, the compiler shares a pair of the inputs between the five
// lanes of a column, and so spends five instructions more on each round.
DEVICE u32 xor3(u32 a, u32 b, u32 c) {
#ifdef __CUDA_ARCH__
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
#else
    return a ^ b ^ c;
#endif
}

DEVICE Wide xor3(Wide a, Wide b, Wide c) {
    return {xor3(a.low, b.low, c.low), xor3(a.high, b.high, c.high)};
}

DEVICE u32 chi(u32 a, u32 b, u32 c) { return a ^ (~b & c); }
DEVICE Wide chi(Wide a, Wide b, Wide c) {
    return {chi(a.low, b.low, c.low), chi(a.high, b.high, c.high)};
}

static __constant__ Wide ROUND_CONSTANTS[24] = {
    {0x00000001, 0x00000000}, {0x00008082, 0x00000000}, {0x0000808a, 0x80000000},
    {0x80008000, 0x80000000}, {0x0000808b, 0x00000000}, {0x80000001, 0x00000000},
    {0x80008081, 0x80000000}, {0x00008009, 0x80000000}, {0x0000008a, 0x00000000},
    {0x00000088, 0x00000000}, {0x80008009, 0x00000000}, {0x8000000a, 0x00000000},
    {0x8000808b, 0x00000000}, {0x0000008b, 0x80000000}, {0x00008089, 0x80000000},
    {0x00008003, 0x80000000}, {0x00008002, 0x80000000}, {0x00000080, 0x80000000},
    {0x0000800a, 0x00000000}, {0x8000000a, 0x80000000}, {0x80008081, 0x80000000},
    {0x00008080, 0x80000000}, {0x80000001, 0x00000000}, {0x80008008, 0x80000000},
};

DEVICE void iota(u32& lane, u32 round) { lane ^= ROUND_CONSTANTS[round].low; }
DEVICE void iota(Wide& lane, u32 round) { lane = lane ^ ROUND_CONSTANTS[round]; }

template <typename Lane>
DEVICE void keccak_round(Lane (&state)[25], u32 round) {
    constexpr u32 RHO[25] = {0,  1,  62, 28, 27, 36, 44, 6,  55, 20, 3,  10, 43,
                             25, 39, 41, 45, 15, 21, 8,  18, 2,  61, 56, 14};
    Lane parity[5], moved[25];
#pragma unroll
    for (u32 x = 0; x < 5; x++) {
        parity[x] = xor3(xor3(state[x], state[x + 5], state[x + 10]), state[x + 15], state[x + 20]);
    }
#pragma unroll
    for (u32 i = 0; i < 25; i++) {
        const u32 x = i % 5, y = i / 5;
        const Lane theta = xor3(state[i], parity[(x + 4) % 5], rotl(parity[(x + 1) % 5], 1));
        moved[y + 5 * ((2 * x + 3 * y) % 5)] = rotl(theta, RHO[i]);
    }
#pragma unroll
    for (u32 i = 0; i < 25; i++) {
        const u32 row = i - i % 5;
        state[i] = chi(moved[i], moved[row + (i + 1) % 5], moved[row + (i + 2) % 5]);
    }
    iota(state[0], round);
}

// The first and last rounds stand outside the loop: there the compiler folds the constant
// lanes and drops the unused ones. The rest stay rolled, to spare the instruction cache.
// A QUICK build rolls them all, which leaves the compiler a third of the code.
template <u32 ROUNDS, typename Lane>
DEVICE void keccak_permute(Lane (&state)[25]) {
    constexpr u32 OUTSIDE = QUICK ? 0 : 1;
    if constexpr (OUTSIDE) keccak_round(state, 0);
#pragma unroll 1
    for (u32 round = OUTSIDE; round < ROUNDS - OUTSIDE; round++) keccak_round(state, round);
    if constexpr (OUTSIDE) keccak_round(state, ROUNDS - 1);
}

DEVICE void keccak_f800(u32 (&state)[25]) { keccak_permute<22>(state); }

// Keccak of one short block. `OUT` counts words, and picks Keccak-256 (8) or Keccak-512 (16).
template <u32 IN, u32 OUT>
DEVICE void keccak(const u32 (&input)[IN], u32 (&output)[OUT]) {
    Wide state[25] = {};
#pragma unroll
    for (u32 i = 0; i < IN / 2; i++) state[i] = {input[2 * i], input[2 * i + 1]};
    state[IN / 2].low = 0x01;
    state[24 - OUT].high = 0x80000000;
    keccak_permute<24>(state);
#pragma unroll
    for (u32 i = 0; i < OUT / 2; i++) {
        output[2 * i] = state[i].low;
        output[2 * i + 1] = state[i].high;
    }
}
