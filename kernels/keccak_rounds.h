// The rounds of the Keccak permutation, for lanes of either width.
//
// Its includer has defined QUICK, and `xor3`, `chi`, `rotate_lane` and `iota` for its `Lane`.
// FOR_ANY_LANE makes a template in CUDA. In OpenCL C it is empty, and a kernel has one kind of lane.
#pragma once

FOR_ANY_LANE
DEVICE void keccak_round(Lane* state, u32 round) {
    const u32 RHO[25] = {0,  1,  62, 28, 27, 36, 44, 6,  55, 20, 3,  10, 43,
                         25, 39, 41, 45, 15, 21, 8,  18, 2,  61, 56, 14};
    Lane parity[5], moved[25];
#pragma unroll
    for (u32 x = 0; x < 5; x++) {
        parity[x] = xor3(xor3(state[x], state[x + 5], state[x + 10]), state[x + 15], state[x + 20]);
    }
#pragma unroll
    for (u32 i = 0; i < 25; i++) {
        const u32 x = i % 5, y = i / 5;
        const Lane theta = xor3(state[i], parity[(x + 4) % 5], rotate_lane(parity[(x + 1) % 5], 1));
        moved[y + 5 * ((2 * x + 3 * y) % 5)] = rotate_lane(theta, RHO[i]);
    }
#pragma unroll
    for (u32 i = 0; i < 25; i++) {
        const u32 row = i - i % 5;
        state[i] = chi(moved[i], moved[row + (i + 1) % 5], moved[row + (i + 2) % 5]);
    }
    state[0] = iota(state[0], round);
}

// The first and last rounds stand outside the loop: there the compiler folds the constant
// lanes and drops the unused ones. The rest stay rolled, to spare the instruction cache.
// A QUICK build rolls them all, which leaves the compiler a third of the code.
FOR_ANY_LANE
DEVICE void keccak_permute(Lane* state, u32 rounds) {
    const u32 outside = QUICK ? 0 : 1;
    if (outside) keccak_round(state, 0);
#pragma unroll 1
    for (u32 round = outside; round < rounds - outside; round++) keccak_round(state, round);
    if (outside) keccak_round(state, rounds - 1);
}
