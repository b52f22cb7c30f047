// The kernels' part in the mirrored DAG. src/device/gpu/mirror.rs explains it.
#pragma once
#include "common.cuh"

constexpr u32 MAX_SMS = 256;

// All zeros for a DAG with one copy, which every multiprocessor then reads.
struct Sides {
    u32 row_mask;             // in the first copy, a row's side is the parity of these bits
    u32 sms[MAX_SMS / WARP];  // a bit for each multiprocessor's side
};

DEVICE u32 my_sm() {
#ifdef __CUDA_ARCH__
    u32 id;
    asm("mov.u32 %0, %%smid;" : "=r"(id));
    return id % MAX_SMS;
#else
    return shim::multiprocessor();
#endif
}

// Picks, of a row's two copies, the one on this multiprocessor's side.
template <bool IS_MIRRORED>
struct NearCopy {
    u32 row_mask;
    u32 my_side;  // in the top bit, which no row's number has

    static __device__ __forceinline__ NearCopy of(const Sides& sides) {
        if (!IS_MIRRORED) return {};
        // An index known only at run time would move the whole argument to local memory, and the
        // compiler would make just such an index out of a choice. So the other words count as zero.
        const u32 sm = my_sm();
        u32 bits = 0;
#pragma unroll
        for (u32 i = 0; i < MAX_SMS / WARP; i++) bits |= sides.sms[i] * (sm / WARP == i);
        return {sides.row_mask, bits >> sm % WARP << 31};
    }

    // The second copy starts 2^31 rows after the first, so this takes three instructions.
    __device__ __forceinline__ u32 operator()(u32 row) const {
        return IS_MIRRORED ? row + (__popc((row & row_mask) | my_side) << 31) : row;
    }
};
