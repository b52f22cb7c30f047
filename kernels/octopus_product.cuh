// The product of two matrices of numbers mod PRIME, on a card's 8-bit arithmetic.
//
// Each 20-bit number is cut into three limbs of 7 bits. Karatsuba's trick then needs six products
// of bytes where the schoolbook needs nine: each limb with its like, and each sum of two limbs with
// its like. Limbs have a bit to spare, so one 32-bit addition sums four pairs of them.
//
// Both operands have rows of TERMS numbers, and each result is a row of one times a row of the
// other. A row is cut into steps of 32 numbers, in any order that both agree on.
#pragma once
#include "common.cuh"
#include "config.cuh"  // generated: BLOCK_THREADS, TENSOR_CORES, STAGES

constexpr u32 PRIME = 1032193;
constexpr u32 TERMS = 1024;
constexpr u32 STEPS = TERMS / 32;

constexpr u32 LIMBS = 3;
constexpr u32 LIMB_BASE = 128;
constexpr u32 PRODUCTS = 6;

// No sum can overflow. A byte holds the sum of two limbs, and a signed word holds TERMS products
// of such bytes. Their weighted total stays within what `mod_prime` takes.
constexpr u64 LARGEST_BYTE = 2 * (LIMB_BASE - 1);
constexpr u64 LARGEST_SUM = TERMS * LARGEST_BYTE * LARGEST_BYTE;
static_assert(PRIME <= LIMB_BASE * LIMB_BASE * LIMB_BASE && LARGEST_BYTE < 256);
static_assert(LARGEST_SUM < 1ull << 31 && PRODUCTS * LARGEST_SUM * PRIME < 1ull << 49);

// Barrett's reduction, for `x` under 2^49. The dropped bits cost the quotient under 0.51, and the
// rounded reciprocal under 0.25, so it is right or one short. A plain `%` is slower, and a chain
// of them takes NVRTC twenty seconds.
DEVICE u32 mod_prime(u64 x) {
    const u32 quotient = __umulhi(u32(x >> 19), u32((1ull << 51) / PRIME));
    const u32 rest = u32(x) - quotient * PRIME;
    return min(rest, rest - PRIME);
}

// A warp makes 32 x 16 results. Four warps stand side by side, and the others below them.
constexpr u32 WARP_ROWS = 32;
constexpr u32 WARP_COLUMNS = 16;
constexpr u32 BLOCK_COLUMNS = 4 * WARP_COLUMNS;
constexpr u32 BLOCK_ROWS = BLOCK_THREADS / WARP / 4 * WARP_ROWS;

// One step of some rows. Each uint4 holds one limb of half the step's numbers.
template <u32 ROWS>
struct Slab {
    uint4 bytes[LIMBS][2][ROWS];

    // `next` gives the step's 32 numbers, one after the other.
    template <typename Next>
    __device__ __forceinline__ void write_row(u32 row, Next next) {
#pragma unroll 1
        for (u32 half = 0; half < 2; half++) {
            u32 words[LIMBS][4];
#pragma unroll
            for (u32 w = 0; w < 4; w++) {
                u32 numbers[4];
#pragma unroll
                for (u32 i = 0; i < 4; i++) numbers[i] = next();
                cut_into_limbs(numbers, words[0][w], words[1][w], words[2][w]);
            }
#pragma unroll
            for (u32 limb = 0; limb < LIMBS; limb++) bytes[limb][half][row] = pack(words[limb]);
        }
    }

    // Byte `i` of each limb is that of `numbers[i]`.
    DEVICE void cut_into_limbs(const u32 (&numbers)[4], u32& low, u32& middle, u32& high) {
        constexpr u32 SEVEN_BITS = 0x7f7f7f7f;
        const u32 first_two = __byte_perm(numbers[0], numbers[1], 0x5140);
        const u32 last_two = __byte_perm(numbers[2], numbers[3], 0x5140);
        const u32 byte0 = __byte_perm(first_two, last_two, 0x5410);
        const u32 byte1 = __byte_perm(first_two, last_two, 0x7632);
        const u32 byte2 = __byte_perm(__byte_perm(numbers[0], numbers[1], 0x62),
                                      __byte_perm(numbers[2], numbers[3], 0x62), 0x5410);
        low = byte0 & SEVEN_BITS;
        middle = (byte0 >> 7 & 0x01010101) | (byte1 << 1 & 0x7e7e7e7e);
        high = (byte1 >> 6 & 0x03030303) | byte2 << 2;
    }
};

using LeftSlab = Slab<BLOCK_ROWS>;
using RightSlab = Slab<BLOCK_COLUMNS>;

// One step of both operands, in shared memory. While one is used, STAGES - 1 are on their way.
struct Stage {
    LeftSlab left;
    RightSlab right;
};

// A lane's share of its warp's results, for each product. Result [r][c] lies in row
// `8 r + lane / 4`, and in column `8 (c / 2) + 2 (lane % 4) + c % 2`, as tensor cores have it.
typedef u32 Sums[PRODUCTS][4][4];

// One side of each of Karatsuba's products.
DEVICE u32 factor(u32 product, u32 low, u32 middle, u32 high) {
    const u32 factors[PRODUCTS] = {low, middle, high, low + middle, low + high, middle + high};
    return factors[product];
}

// The result, mod PRIME, from the sums of the six products.
DEVICE u32 combine(const Sums& sums, u32 r, u32 c) {
    constexpr u64 B = LIMB_BASE;
    constexpr u64 LIFT = PRIME * B;  // keeps a weight positive, and is 0 mod PRIME
    constexpr u32 WEIGHTS[PRODUCTS] = {
        (LIFT + 1 - B - B * B) % PRIME,
        (LIFT - B + B * B - B * B * B) % PRIME,
        (LIFT - B * B - B * B * B + B * B * B * B) % PRIME,
        B,
        B * B,
        B * B * B % PRIME,
    };
    u64 total = 0;
#pragma unroll
    for (u32 p = 0; p < PRODUCTS; p++) total += u64(sums[p][r][c]) * WEIGHTS[p];
    return mod_prime(total);
}

#if __CUDA_ARCH__ >= 750
// Four squares of 8 rows by 16 bytes. Each lane names one row, and gets 4 bytes of each square.
DEVICE uint4 load_squares(const uint4* row) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(u32(__cvta_generic_to_shared(row)))
                 : "memory");
    return v;
}

// Turing's only shape: 8 x 8 results, from half a step.
DEVICE void multiply_8x8(u32* sums, u32 left, u32 right) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[0]), "+r"(sums[1])
        : "r"(left), "r"(right));
}

// 16 x 8 results, from a whole step.
DEVICE void multiply_16x8(u32* upper, u32* lower, uint4 left, u32 right_first, u32 right_second) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(upper[0]), "+r"(upper[1]), "+r"(lower[0]), "+r"(lower[1])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right_first), "r"(right_second));
#else
    multiply_8x8(upper, left.x, right_first);
    multiply_8x8(lower, left.y, right_first);
    multiply_8x8(upper, left.z, right_second);
    multiply_8x8(lower, left.w, right_second);
#endif
}

DEVICE uint4 factor(u32 product, const uint4 (&limbs)[LIMBS]) {
    u32 words[4];
#pragma unroll
    for (u32 w = 0; w < 4; w++) {
        words[w] = factor(product, word(limbs[0], w), word(limbs[1], w), word(limbs[2], w));
    }
    return pack(words);
}

DEVICE void add_step_on_tensor_cores(Sums& sums, const Stage& stage, u32 row, u32 column, u32 lane) {
    uint4 right[LIMBS];
#pragma unroll
    for (u32 limb = 0; limb < LIMBS; limb++) {
        right[limb] = load_squares(&stage.right.bytes[limb][lane / 8 % 2][column + lane / 16 * 8 + lane % 8]);
    }
#pragma unroll
    for (u32 r = 0; r < 4; r += 2) {
        uint4 left[LIMBS];
#pragma unroll
        for (u32 limb = 0; limb < LIMBS; limb++) {
            left[limb] = load_squares(&stage.left.bytes[limb][lane / 16][row + 8 * r + lane % 16]);
        }
#pragma unroll
        for (u32 p = 0; p < PRODUCTS; p++) {
            const uint4 a = factor(p, left);
            const uint4 b = factor(p, right);
            multiply_16x8(&sums[p][r][0], &sums[p][r + 1][0], a, b.x, b.y);
            multiply_16x8(&sums[p][r][2], &sums[p][r + 1][2], a, b.z, b.w);
        }
    }
}
#endif

// `sum` plus the four products of the bytes of `a` and `b`.
DEVICE u32 dot_product(u32 a, u32 b, u32 sum) {
#if __CUDA_ARCH__ >= 610
    return __dp4a(a, b, sum);
#elif defined(__CUDA_ARCH__)
    // The P100 lacks that instruction, but can multiply single bytes where they lie.
    asm("vmad.u32.u32.u32 %0, %1.b0, %2.b0, %0;\n\t"
        "vmad.u32.u32.u32 %0, %1.b1, %2.b1, %0;\n\t"
        "vmad.u32.u32.u32 %0, %1.b2, %2.b2, %0;\n\t"
        "vmad.u32.u32.u32 %0, %1.b3, %2.b3, %0;"
        : "+r"(sum)
        : "r"(a), "r"(b));
    return sum;
#else
#pragma unroll
    for (u32 shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
    return sum;
#endif
}

// Four numbers of a row: word `w` of the step's eight.
template <u32 ROWS>
DEVICE void load_factors(const Slab<ROWS>& slab, u32 row, u32 w, u32 (&factors)[PRODUCTS]) {
    u32 limbs[LIMBS];
#pragma unroll
    for (u32 limb = 0; limb < LIMBS; limb++) limbs[limb] = ((const u32*)&slab.bytes[limb][w / 4][row])[w % 4];
#pragma unroll
    for (u32 p = 0; p < PRODUCTS; p++) factors[p] = factor(p, limbs[0], limbs[1], limbs[2]);
}

DEVICE void add_step_by_dot_products(Sums& sums, const Stage& stage, u32 row, u32 column, u32 lane) {
#pragma unroll 1
    for (u32 w = 0; w < 8; w++) {
        u32 right[4][PRODUCTS];
#pragma unroll
        for (u32 c = 0; c < 4; c++) {
            load_factors(stage.right, column + c / 2 * 8 + lane % 4 * 2 + c % 2, w, right[c]);
        }
#pragma unroll
        for (u32 r = 0; r < 4; r++) {
            u32 left[PRODUCTS];
            load_factors(stage.left, row + 8 * r + lane / 4, w, left);
#pragma unroll
            for (u32 c = 0; c < 4; c++) {
#pragma unroll
                for (u32 p = 0; p < PRODUCTS; p++) {
                    sums[p][r][c] = dot_product(left[p], right[c][p], sums[p][r][c]);
                }
            }
        }
    }
}

// Adds one step to the results of the warp whose corner is `row` and `column`.
DEVICE void add_step(Sums& sums, const Stage& stage, u32 row, u32 column, u32 lane) {
#if __CUDA_ARCH__ >= 750
    if constexpr (TENSOR_CORES) return add_step_on_tensor_cores(sums, stage, row, column, lane);
#endif
    add_step_by_dot_products(sums, stage, row, column, lane);
}

// One thread's part in copying an operand to shared memory, a slab at a time. It bypasses L1,
// since other blocks wrote the operand.
template <u32 ROWS>
struct Copier {
    u32 thread;
    u64 source;

    DEVICE Copier of(const Slab<ROWS>* slabs, u32 thread) {
        return {thread, opaque_address((const uint4*)slabs + thread)};
    }

    __device__ __forceinline__ void start_next(Slab<ROWS>& slab) {
        constexpr u32 PIECES = sizeof(slab) / sizeof(uint4);
#pragma unroll
        for (u32 first = 0; first < PIECES; first += BLOCK_THREADS) {
            if (first + BLOCK_THREADS > PIECES && thread >= PIECES - first) break;
            uint4* to = (uint4*)&slab + thread + first;
            const uint4* from = (const uint4*)source + first;
#if __CUDA_ARCH__ >= 800
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                         :
                         : "r"(u32(__cvta_generic_to_shared(to))), "l"(from)
                         : "memory");
#else
            *to = __ldcg(from);
#endif
        }
        source += sizeof(slab);
    }
};

// Ends the copies of one stage, even if it had none, since `wait_for_oldest_stage` counts these.
DEVICE void end_stage() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Also waits for every warp to be done with the stage before it.
DEVICE void wait_for_oldest_stage() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(STAGES - 2) : "memory");
#endif
    __syncthreads();
}

// The whole block calls this. It writes BLOCK_ROWS x BLOCK_COLUMNS results, rows TERMS words apart.
DEVICE void multiply(const LeftSlab* left, const RightSlab* right, Stage (&stages)[STAGES], u32* results) {
    const u32 thread = my_thread();
    const u32 lane = thread % WARP;
    const u32 warp = thread / WARP;
    const u32 row = warp / 4 * WARP_ROWS;
    const u32 column = warp % 4 * WARP_COLUMNS;

    Copier<BLOCK_ROWS> left_copier = Copier<BLOCK_ROWS>::of(left, thread);
    Copier<BLOCK_COLUMNS> right_copier = Copier<BLOCK_COLUMNS>::of(right, thread);
#pragma unroll
    for (u32 step = 0; step < STAGES - 1; step++) {
        left_copier.start_next(stages[step].left);
        right_copier.start_next(stages[step].right);
        end_stage();
    }

    Sums sums = {};
    u32 oldest = 0;
    u32 vacant = STAGES - 1;
#pragma unroll 1
    for (u32 step = 0; step < STEPS; step++) {
        wait_for_oldest_stage();
        if (step + STAGES - 1 < STEPS) {
            left_copier.start_next(stages[vacant].left);
            right_copier.start_next(stages[vacant].right);
        }
        end_stage();
        add_step(sums, stages[oldest], row, column, lane);
        vacant = oldest;
        oldest = oldest == STAGES - 1 ? 0 : oldest + 1;
    }

    u32* mine = results + (row + lane / 4) * TERMS + column + lane % 4 * 2;
#pragma unroll
    for (u32 r = 0; r < 4; r++) {
#pragma unroll
        for (u32 c = 0; c < 4; c += 2) {
            *(uint2*)(mine + 8 * r * TERMS + 4 * c) = make_uint2(combine(sums, r, c), combine(sums, r, c + 1));
        }
    }
}
