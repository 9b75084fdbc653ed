// What the loops offer to the drivers of fused_conv. All is in float32, with the channels of a place side by side.
//
// Filters come in panels of `width`, in which each term of their sums has a row: first by tap, and then by channel.
// Those of a depthwise convolution have a row for each tap, with all of the channels.
#pragma once

#include "kernel.h"

// Where the sums for some places and channels go, and what is done to them on the way. Pitches count elements.
typedef struct {
    float *out;
    const float *bias;          // this and the next two can be read up to a whole panel
    const float *scale, *shift; // both or neither
    const float *addend;        // optional
    int64_t pitch, addend_pitch;
    bool clamps;
    float low, high; // neither is NaN
} Epilogue;

// The same, for later places and channels.
static inline Epilogue advanced(Epilogue to, int64_t places, int64_t channels) {
    to.out += places * to.pitch + channels;
    to.bias += channels;
    if (to.scale) to.scale += channels, to.shift += channels;
    if (to.addend) to.addend += places * to.addend_pitch + channels;
    return to;
}

// Some terms of the sums of m places and n filters. For place i, they are `length` elements from each of
// x + places[i] + runs[r].
typedef struct {
    const float *x, *panel;
    const int64_t *places, *runs;
    int64_t m, n, count, length;
    bool continues; // from what the output holds
    Epilogue to;
    int64_t pitch; // the elements from one panel to the next
    int64_t coming,
        coming_bytes; // so many bytes, so far from each panel, will be needed next and are fetched meanwhile
} Terms;

enum { STRETCH = 7, WIDEST_FILTER = 7 }; // the sums and the weights of a depthwise loop then fit in 16 registers

// Neighbouring taps of a depthwise filter, and the columns that they read for a stretch of neighbouring windows.
typedef struct {
    int64_t source, weights; // where those start
    uint32_t inside;         // a bit for each column that is no padding
} Taps;

typedef struct {
    const float *x, *weights;
    const Taps *taps;
    int64_t count, width, stride; // of those; the taps in each; and the columns from one window to the next
    int64_t column;               // the elements from one of those to the next
    int64_t windows, channels;
    Epilogue to;
} Stretch;

// Winograd's F(4 x 4, 3 x 3). A tile of 4 x 4 windows reads 6 x 6 places, and takes 36 products for each channel.
enum { TILE_SIDE = 4, PATCH_SIDE = 6, POINTS = PATCH_SIDE * PATCH_SIDE, FILTER_TAPS = 9 };

// In each, what belongs to one of the POINTS lies `point` elements after what belongs to the one before.
typedef struct {
    void (*spread_patch)(float *to, int64_t point, const float *const places[POINTS], int64_t first, int64_t channels);
    void (*spread_filters)(float *to, int64_t point, const float *panel, int64_t tap, int64_t channels);
    // Of n filters, in a tile whose rows of windows are `row` places apart. False if some sum is not finite.
    bool (*gather_tile)(const Epilogue *to, int64_t row, int rows, int cols, const float *sums, int64_t point,
                        int64_t n);
} Winograd;

struct LayerLoops {
    int64_t height, width; // of the block of sums that stays in registers
    void (*sum_terms)(const Terms *terms);
    void (*sum_stretch)(const Stretch *stretch);
    Winograd winograd;
};
