// The Ethash search. It is bound by memory, so the aims are many reads in flight and, for
// the sake of power, few instructions.
//
// Each thread runs both Keccaks of its own nonce. In between, eight lanes share each 128-byte
// DAG read, and work through their eight hashes IN_FLIGHT at a time.
#include "config.cuh"  // generated: BLOCK_THREADS, BLOCKS_PER_SM, IN_FLIGHT
#include "keccak.cuh"
#include "search.cuh"

constexpr u32 GROUP = 8;
constexpr u32 ROUNDS = 64;

// One nonce's input to the last Keccak. The padding spreads neighbours over the banks.
struct Record {
    uint4 seed[4];
    u32 mix_hash[8];
    uint4 padding;
};

// As a literal, this would become two shifts with carry. Read from memory, it is one multiply.
static __constant__ u32 ITEM_BYTES = 128;

// Mixes the hashes of `records[0 .. IN_FLIGHT]`.
//
// A round's DAG index comes from one word of the mix, so from one lane. Were that the same
// lane for every hash, the warp would run the index arithmetic once for each. So the hashes are
// skewed: of hash `h`, a lane holds piece `lane ^ h`, and different lanes work out all the
// indices at once.
DEVICE void mix_hashes(const Batch& batch, RowPicker pick_row, Record* records, u32 lane) {
    uint4 mix[IN_FLIGHT];
    u64 column[IN_FLIGHT];
#pragma unroll
    for (u32 h = 0; h < IN_FLIGHT; h++) {
        mix[h] = records[h].seed[(lane ^ h) % 4];
        column[h] = opaque_address(batch.dag + (lane ^ h));
    }

#pragma unroll 1
    for (u32 round = 0; round < ROUNDS; round += 4) {
        const u32 piece = round / 4;
        const u32 my_hash = (lane ^ piece) % IN_FLIGHT;
        const u32 salt = records[my_hash].seed[0].x ^ round;
#pragma unroll
        for (u32 w = 0; w < 4; w++) {
            u32 pick = word(mix[0], w);
#pragma unroll
            for (u32 h = 1; h < IN_FLIGHT; h++) pick = my_hash == h ? word(mix[h], w) : pick;
            const u32 my_index = pick_row(fnv1(salt ^ w, pick));

            uint4 item[IN_FLIGHT];
#pragma unroll
            for (u32 h = 0; h < IN_FLIGHT; h++) {
                const u32 index = broadcast(my_index, piece ^ h, GROUP);
                item[h] = load_once((const uint4*)(column[h] + u64(index) * ITEM_BYTES));
            }
            scheduling_fence();
#pragma unroll
            for (u32 h = 0; h < IN_FLIGHT; h++) mix[h] = fnv1(mix[h], item[h]);
        }
    }

#pragma unroll
    for (u32 h = 0; h < IN_FLIGHT; h++) {
        records[h].mix_hash[lane ^ h] = fnv1(fnv1(fnv1(mix[h].x, mix[h].y), mix[h].z), mix[h].w);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, BLOCKS_PER_SM)
ethash_search(const Batch batch) {
    __shared__ Record records[BLOCK_THREADS];
    Record& mine = records[threadIdx.x];
    const u32 lane = threadIdx.x % GROUP;
    const RowPicker pick_row = RowPicker::of(batch);
    open_batch(batch);

    for (u32 offset; draw_nonces(batch, offset);) {
        // Offsets stay below 2^31, so this is zero. It keeps the compiler from hoisting the
        // header's share of the first Keccak round into registers that the mix needs.
        const u32 zero = offset & 0x80000000;
        const u64 nonce = batch.first_nonce + offset;
        u32 first[10], seed[16];
#pragma unroll
        for (u32 i = 0; i < 8; i++) first[i] = batch.header[i] ^ zero;
        first[8] = u32(nonce);
        first[9] = u32(nonce >> 32);
        keccak(first, seed);
#pragma unroll
        for (u32 q = 0; q < 4; q++) mine.seed[q] = pack(seed + 4 * q);
        __syncwarp();

#pragma unroll 1
        for (u32 done = 0; done < GROUP; done += IN_FLIGHT) {
            mix_hashes(batch, pick_row, &mine - lane + done, lane);
        }
        __syncwarp();

        u32 last[24], final_hash[8];
#pragma unroll
        for (u32 q = 0; q < 4; q++) unpack(mine.seed[q], last + 4 * q);
#pragma unroll
        for (u32 i = 0; i < 8; i++) last[16 + i] = mine.mix_hash[i];
        keccak(last, final_hash);
        report(batch, offset, mine.mix_hash, final_hash);
    }
}
