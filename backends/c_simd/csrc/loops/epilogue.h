// The end of fused_conv's sums, while they are still in registers.
#pragma once

#include "layer.h"
#include "loops/vector.h"

// Stores the first `count` of a block of places, each with a few vectors from a `channel` on, of which the last may
// have fewer `lanes`. `height` and `span` are constants.
INLINE void finish_block(const Epilogue *to, Vec *sums, int height, int span, int64_t place, int64_t count,
                         int64_t channel, int64_t lanes) {
#define EACH_SUM                            \
    UNROLL                                  \
    for (int i = 0; i < height; i++) UNROLL \
    for (int j = 0, at = i * span; j < span; j++, at++)
    if (to->scale) {
        const T *scale = to->scale + channel, *shift = to->shift + channel;
        EACH_SUM sums[at] = fused(sums[at], load(scale + j * LANES), load(shift + j * LANES));
    }
    if (to->addend) {
        const T *addend = to->addend + place * to->addend_pitch + channel;
        EACH_SUM if (i < count) sums[at] +=
            load_some(addend + i * to->addend_pitch + j * LANES, j < span - 1 ? LANES : lanes);
    }
    if (to->clamps) {
        Vec low = splat(to->low), high = splat(to->high);
        EACH_SUM sums[at] = lesser(high, greater(low, sums[at]));
    }
    int64_t pitch = to->pitch;
    T *out = to->out + place * pitch + channel;
    EACH_SUM if (i < count) store_some(out + i * pitch + j * LANES, sums[at], j < span - 1 ? LANES : lanes);
#undef EACH_SUM
}
