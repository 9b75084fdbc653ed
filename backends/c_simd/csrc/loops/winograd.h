// The three transforms of Winograd's F(4 x 4, 3 x 3), each applied to the columns of a square and then to its rows.
//
// Polynomials are evaluated at 0, at +-NEAR, at +-FAR and at infinity. These points make the error a few times smaller
// than the textbook's 1 and 2 do, and their products are exact. The divisions of the interpolation come last.
#pragma once

#include "loops/epilogue.h"

#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

INLINE Vec scaled_plus(T factor, Vec x, Vec y) { return fused(splat(factor), x, y); }

// In each of these three, the elements of a line are `step` vectors apart.

INLINE void spread_line(Vec *to, int step, const Vec d[PATCH_SIDE]) {
    Vec near_even = scaled_plus(-FAR2, d[2], d[4]), near_odd = scaled_plus(-FAR2, d[1], d[3]);
    Vec far_even = scaled_plus(-NEAR2, d[2], d[4]), far_odd = scaled_plus(-NEAR2, d[1], d[3]);
    to[0] = scaled_plus(NEAR2 * FAR2, d[0], scaled_plus(-NEAR2 - FAR2, d[2], d[4]));
    to[step] = scaled_plus(NEAR, near_odd, near_even), to[2 * step] = scaled_plus(-NEAR, near_odd, near_even);
    to[3 * step] = scaled_plus(FAR, far_odd, far_even), to[4 * step] = scaled_plus(-FAR, far_odd, far_even);
    to[5 * step] = scaled_plus(NEAR2 * FAR2, d[1], scaled_plus(-NEAR2 - FAR2, d[3], d[5]));
}

INLINE void spread_taps(Vec *to, int step, const Vec g[3]) {
    Vec near_even = scaled_plus(NEAR2, g[2], g[0]), far_even = scaled_plus(FAR2, g[2], g[0]);
    to[0] = g[0], to[5 * step] = g[2];
    to[step] = scaled_plus(NEAR, g[1], near_even), to[2 * step] = scaled_plus(-NEAR, g[1], near_even);
    to[3 * step] = scaled_plus(FAR, g[1], far_even), to[4 * step] = scaled_plus(-FAR, g[1], far_even);
}

INLINE void gather_line(Vec *to, int step, const Vec m[PATCH_SIDE]) {
    const T near = 1 / (2 * NEAR2 * (NEAR2 - FAR2)), far = 1 / (2 * FAR2 * (FAR2 - NEAR2));
    Vec near_even = (m[1] + m[2]) * near, near_odd = (m[1] - m[2]) * (near * NEAR);
    Vec far_even = (m[3] + m[4]) * far, far_odd = (m[3] - m[4]) * (far * FAR);
    to[0] = scaled_plus(1 / (NEAR2 * FAR2), m[0], near_even + far_even);
    to[step] = near_odd + far_odd;
    to[2 * step] = scaled_plus(NEAR2, near_even, far_even * FAR2);
    to[3 * step] = scaled_plus(NEAR2, near_odd, scaled_plus(FAR2, far_odd, m[5]));
}

// Returns where the next row goes.
INLINE T *store_points(T *to, int64_t point, const Vec row[PATCH_SIDE]) {
    UNROLL
    for (int j = 0; j < PATCH_SIDE; j++, to += point) {
        store(to, row[j]);
        __asm__("" : "+r"(to)); // or the compiler keeps a multiple of the step for each point, in memory
    }
    return to;
}

INLINE void spread_channels(T *to, int64_t point, const T *const places[POINTS], int64_t channel, int64_t lanes) {
    Vec square[POINTS], line[PATCH_SIDE];
    UNROLL
    for (int j = 0; j < PATCH_SIDE; j++) {
        UNROLL
        for (int i = 0; i < PATCH_SIDE; i++) line[i] = held(load_some(places[i * PATCH_SIDE + j] + channel, lanes));
        spread_line(square + j, PATCH_SIDE, line);
    }
    UNROLL
    for (int i = 0; i < PATCH_SIDE; i++) {
        spread_line(line, 1, square + i * PATCH_SIDE);
        to = store_points(to, point, line);
    }
}

static void spread_patch(T *to, int64_t point, const T *const places[POINTS], int64_t first, int64_t channels) {
    int64_t c = 0;
    for (; c + LANES <= channels; c += LANES) spread_channels(to + c, point, places, first + c, LANES);
    if (c < channels) spread_channels(to + c, point, places, first + c, channels - c);
}

static void spread_filters(T *to, int64_t point, const T *panel, int64_t tap, int64_t channels) {
    for (int64_t at = 0; at < channels * WIDTH; at += LANES) {
        Vec columns[PATCH_SIDE * 3], line[PATCH_SIDE];
        UNROLL
        for (int j = 0; j < 3; j++) {
            UNROLL
            for (int i = 0; i < 3; i++) line[i] = held(load(panel + (i * 3 + j) * tap + at));
            spread_taps(columns + j, 3, line);
        }
        T *row = to + at;
        UNROLL
        for (int i = 0; i < PATCH_SIDE; i++) {
            spread_taps(line, 1, columns + i * 3);
            row = store_points(row, point, line);
        }
    }
}

static bool gather_tile(const Epilogue *to, int64_t row, int rows, int cols, const T *sums, int64_t point, int64_t n) {
    Vec zeros = splat(0); // until it meets what is not finite
    for (int64_t filter = 0; filter < n; filter += LANES) {
        Vec square[TILE_SIDE * PATCH_SIDE], line[PATCH_SIDE], windows[TILE_SIDE];
        UNROLL
        for (int j = 0; j < PATCH_SIDE; j++) {
            UNROLL
            for (int i = 0; i < PATCH_SIDE; i++) line[i] = load(sums + (i * PATCH_SIDE + j) * point + filter);
            gather_line(square + j, PATCH_SIDE, line);
        }
        for (int i = 0; i < rows; i++) {
            gather_line(windows, 1, square + i * PATCH_SIDE);
            zeros = fused((windows[0] + windows[1]) + (windows[2] + windows[3]), splat(0), zeros);
            UNROLL
            for (int j = 0; j < TILE_SIDE; j++) windows[j] += load(to->bias + filter);
            finish_block(to, windows, TILE_SIDE, 1, i * row, cols, filter, min(n - filter, LANES));
        }
    }
    return !ANY(zeros != zeros);
}
