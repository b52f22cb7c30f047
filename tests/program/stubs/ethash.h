// One Ethash hash, from the light cache alone, for cuda.c's cards to report.
#pragma once

#include <string.h>

typedef unsigned long long u64;
typedef struct { unsigned words[16]; } Node;
// A DAG is never built. Each of its nodes is computed from the light cache when it is needed.
typedef struct { const Node* cache; unsigned entries; } Dag;
typedef struct { unsigned mix[8], final[8]; } Hashes;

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

// A row's two nodes are computed in step, so that their reads of the cache wait together.
static void dag_row(const Dag* dag, unsigned row, Node nodes[2]) {
    for (int half = 0; half < 2; half++) {
        const unsigned index = 2 * row + half;
        nodes[half] = dag->cache[index % dag->entries];
        nodes[half].words[0] ^= index;
        keccak(&nodes[half], 64, &nodes[half], 64);
    }
    for (unsigned step = 0; step < 256; step++) {
        for (int half = 0; half < 2; half++) {
            unsigned* words = nodes[half].words;
            const Node parent = dag->cache[fnv((2 * row + half) ^ step, words[step % 16]) % dag->entries];
            for (int i = 0; i < 16; i++) words[i] = fnv(words[i], parent.words[i]);
        }
    }
    for (int half = 0; half < 2; half++) keccak(&nodes[half], 64, &nodes[half], 64);
}

static Hashes ethash(const Dag* dag, unsigned rows, const void* header_and_nonce) {
    // The seed, and then the mix hash.
    unsigned words[24];
    keccak(words, 64, header_and_nonce, 40);
    unsigned mix[32];
    for (int i = 0; i < 32; i++) mix[i] = words[i % 16];
    for (unsigned round = 0; round < 64; round++) {
        unsigned row = fnv(round ^ words[0], mix[round % 32]) % rows;
        Node nodes[2];
        dag_row(dag, row, nodes);
        for (int i = 0; i < 32; i++) mix[i] = fnv(mix[i], nodes[i / 16].words[i % 16]);
    }
    for (int i = 0; i < 8; i++) {
        words[16 + i] = fnv(fnv(fnv(mix[4 * i], mix[4 * i + 1]), mix[4 * i + 2]), mix[4 * i + 3]);
    }
    Hashes hashes;
    memcpy(hashes.mix, &words[16], 32);
    keccak(hashes.final, 32, words, 96);
    return hashes;
}
