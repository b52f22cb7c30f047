// Types and arithmetic that every kernel uses. NVRTC has no system headers.
#pragma once

typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE static __device__ __forceinline__

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr u32 FNV_PRIME = 0x01000193;
constexpr u32 FNV_BASIS = 0x811c9dc5;

DEVICE u32 rotl(u32 x, u32 bits) { return __funnelshift_l(x, x, bits); }
DEVICE u32 rotr(u32 x, u32 bits) { return __funnelshift_r(x, x, bits); }
DEVICE u32 byte_swap(u32 x) { return __byte_perm(x, 0, 0x0123); }

DEVICE u32 fnv1(u32 a, u32 b) { return (a * FNV_PRIME) ^ b; }
DEVICE u32 fnv1a(u32 a, u32 b) { return (a ^ b) * FNV_PRIME; }

DEVICE uint4 fnv1(uint4 a, uint4 b) {
    return make_uint4(fnv1(a.x, b.x), fnv1(a.y, b.y), fnv1(a.z, b.z), fnv1(a.w, b.w));
}

// `i` must be known at compile time, or the vector leaves the registers.
DEVICE u32 word(uint4 v, u32 i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }

DEVICE uint4 pack(const u32* words) { return make_uint4(words[0], words[1], words[2], words[3]); }

DEVICE void unpack(uint4 v, u32* words) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) words[i] = word(v, i);
}

// The value that lane `from` holds, within each group of `width` lanes.
DEVICE u32 broadcast(u32 value, u32 from, u32 width) {
    return __shfl_sync(ALL_LANES, value, from, width);
}

// A divisor known only at run time. Barrett's reduction costs no more than a constant
// divisor would, so no kernel has to be compiled again for a new epoch.
struct Modulus {
    u32 negated;     // 2^32 - divisor, which saves a negation in every use
    u32 reciprocal;  // floor(2^32 / divisor)
};

DEVICE u32 reduce(u32 x, Modulus m) {
    const u32 rest = x + __umulhi(x, m.reciprocal) * m.negated;
    return min(rest, rest + m.negated);
}

// Reads 16 bytes that this multiprocessor will not want again, so they stay out of L1.
DEVICE uint4 load_once(const uint4* from) {
#if __CUDA_ARCH__ >= 700
    uint4 v;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from));
    return v;
#else
    return __ldg(from);
#endif
}

// An address whose origin the compiler cannot see. It then keeps the address in two
// registers, where otherwise it would add up its parts again for every load.
DEVICE u64 opaque_address(const void* pointer) {
    u64 address = u64(pointer);
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(address));
#endif
    return address;
}

// `threadIdx.x`, read afresh each time. In a kernel of several stages, the compiler would otherwise
// work out every stage's addresses at the start, and keep them all in registers.
DEVICE u32 my_thread() {
#ifdef __CUDA_ARCH__
    u32 thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
#else
    return threadIdx.x;
#endif
}

// The assembler moves no instruction across this one, which only signals a profiler event.
// Left alone, it issues a DAG load late and uses the result early to save registers, and the
// warp then waits for memory with work undone.
DEVICE void scheduling_fence() {
#ifdef __CUDA_ARCH__
    asm volatile("pmevent 0;");
#endif
}
