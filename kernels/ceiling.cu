// Reads random DAG rows and does nothing else. No search kernel can read them faster.
#include "common.cuh"
#include "config.cuh"  // generated: BLOCK_THREADS, BLOCKS_PER_SM

// src/device/gpu/abi.rs mirrors this struct.
struct Reads {
    const uint4* dag;
    u32* sink;
    u32 rows;
    u32 lanes_per_row;  // each reads 16 bytes
    u32 per_thread;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, BLOCKS_PER_SM)
ceiling(const Reads reads) {
    const u32 thread = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    const uint4* column = reads.dag + thread % reads.lanes_per_row;
    // Each group of lanes hashes its own stretch of a counter, so no two share a sequence.
    const u32 first = thread / reads.lanes_per_row * reads.per_thread;
    u32 sum = 0;
#pragma unroll 4
    for (u32 i = 0; i < reads.per_thread; i++) {
        const u32 random = scramble(first + i);
        const uint4 v = load_once(column + u64(__umulhi(random, reads.rows)) * reads.lanes_per_row);
        sum ^= v.x ^ v.y ^ v.z ^ v.w;
    }
    // Almost never true, but the compiler must keep the loads to find out.
    if (sum == FNV_BASIS) *reads.sink = sum;
}
