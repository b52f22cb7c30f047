// The four generators of KISS99, which fills ProgPoW's registers. A draw steps each of them, and
// is `(((z << 16) + w) ^ jcong) + jsr`.
#pragma once

DEVICE u32 next_z(u32 z) { return 36969 * (z & 0xffff) + (z >> 16); }
DEVICE u32 next_w(u32 w) { return 18000 * (w & 0xffff) + (w >> 16); }
DEVICE u32 next_jcong(u32 jcong) { return jcong * 69069 + 1234567; }

DEVICE u32 next_jsr(u32 jsr) {
    jsr ^= jsr << 17;
    jsr ^= jsr >> 13;
    return jsr ^ jsr << 5;
}
