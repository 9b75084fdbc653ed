// The innermost loop of a convolution on packed filters: a block of places times a panel.
#pragma once

#include "loops/epilogue.h"

enum { SHORT_HEIGHT = 4 }; // a block of fewer places would only wait for its multipliers
enum { TERMS_PER_FETCH = 4 };

typedef struct {
    const char *at;
    int64_t pace;
} Fetching;

INLINE void add_term(Vec *sums, const T *const x[], int64_t p, const T *row, int height, int span) {
    Vec weights[SPAN];
    UNROLL
    for (int j = 0; j < span; j++) weights[j] = load(row + j * LANES);
    UNROLL
    for (int i = 0; i < height; i++) {
        UNROLL
        for (int j = 0; j < span; j++)
            sums[i * span + j] = in_order(fused(splat(x[i][p]), weights[j], sums[i * span + j]));
    }
}

// `height` and `span` are constants. Places beyond the `count` repeat the last, and are not stored.
INLINE void sum_block(const Terms *terms, int64_t runs, Fetching *fetching, int64_t place, int64_t count,
                      int64_t filter, int height, int span, int64_t lanes) {
    const Epilogue *to = &terms->to;
    Vec sums[HEIGHT * SPAN];
    UNROLL
    for (int i = 0; i < height; i++) {
        UNROLL
        for (int j = 0; j < span; j++) sums[i * span + j] = load(to->bias + filter + j * LANES);
    }
    const T *row = terms->panel + filter;
    for (int64_t r = 0, length = terms->length; r < runs; r++) {
        const T *x[HEIGHT];
        UNROLL
        for (int i = 0; i < height; i++) {
            x[i] = terms->x + terms->runs[r] + terms->places[place + min(i, count - 1)] + length;
            __asm__("" : "+r"(x[i])); // or the compiler adds the parts of each address in the loop
        }
        int64_t p = -length;
        for (; p <= -TERMS_PER_FETCH; p += TERMS_PER_FETCH, fetching->at += fetching->pace) {
            prefetch(fetching->at, 1);
            UNROLL
            for (int q = 0; q < TERMS_PER_FETCH; q++, row += WIDTH) add_term(sums, x, p + q, row, height, span);
        }
        for (; p < 0; p++, row += WIDTH) add_term(sums, x, p, row, height, span);
    }
    if (terms->continues) {
        UNROLL
        for (int i = 0; i < height; i++) {
            const T *out = to->out + (place + min(i, count - 1)) * to->pitch + filter;
            UNROLL
            for (int j = 0; j < span; j++)
                sums[i * span + j] += load_some(out + j * LANES, j < span - 1 ? LANES : lanes);
        }
    }
    finish_block(to, sums, height, span, place, count, filter, lanes);
}

INLINE void sum_filters(const Terms *terms, int64_t runs, int64_t filter, int span, int64_t lanes) {
    int64_t m = terms->m, place = 0;
    int64_t fetches = ceil_div(m, HEIGHT) * runs * (terms->length / TERMS_PER_FETCH);
    Fetching fetching = {terms->coming, min(ceil_div(terms->coming_bytes, max(fetches, 1)), CACHE_LINE)};
    for (; m - place > 2 * SHORT_HEIGHT || m - place == HEIGHT; place += HEIGHT)
        sum_block(terms, runs, &fetching, place, HEIGHT, filter, HEIGHT, span, lanes);
    for (; place < m; place += SHORT_HEIGHT)
        sum_block(terms, runs, &fetching, place, min(m - place, SHORT_HEIGHT), filter, SHORT_HEIGHT, span, lanes);
}

static void sum_terms(const Terms *terms) {
    if (terms->n == WIDTH) {
        terms->count == 1 ? sum_filters(terms, 1, 0, SPAN, LANES) : sum_filters(terms, terms->count, 0, SPAN, LANES);
        return;
    }
    for (int64_t filter = 0, left; (left = terms->n - filter) > 0; filter += 2 * LANES) {
        if (left > LANES)
            sum_filters(terms, terms->count, filter, 2, min(left - LANES, LANES));
        else
            sum_filters(terms, terms->count, filter, 1, left);
    }
}
