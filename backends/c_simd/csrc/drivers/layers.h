// What the three ways to do a fused_conv share. Whatever its operands are like, drivers/layers.c shows them so.
#pragma once

#include "layer.h"
#include "arena.h"
#include "plan.h"

// It lies at the start of a launch's shared memory.
typedef struct {
    const LayerLoops *loops;
    Axis axes[BOX_RANK];
    int64_t groups, channels, filters; // the last two count those of a group; a depthwise layer is one group
    int64_t places, taps;              // of the output, and of a filter
    Box source;                        // its strides count elements
    const float *weights, *zeros;
    Epilogue to;
    int64_t out_group, addend_group; // the elements from one group to the next
    void *own;                       // the shared memory of the way that was chosen
} Layer;

static inline const Layer *layer_of(const Launch *launch) { return (const Layer *)launch->shared; }

static inline bool is_inside(const Layer *layer, int dim, int64_t at) {
    return at >= 0 && at < layer->source.size[dim];
}

// The rows of as few blocks as have at most so many. If there are enough, each thread gets blocks of its own, and then
// finds in its cache what it wrote for the layer before. An even number of rows leaves no multiplier idle.
static inline int64_t block_height(const Launch *launch, int64_t rows, int64_t most) {
    enum { FEWEST_ROWS = 48 }; // to make up for reading all of the weights again
    int64_t blocks = ceil_div(rows, most);
    if (rows >= launch->threads * FEWEST_ROWS) blocks = round_up(blocks, launch->threads);
    return min(round_up(ceil_div(rows, blocks), 2), most);
}

// Each `fit` completes a plan's scratch memory and cycles, and returns the bytes that it needs for its `own`.

// drivers/panels.c: for a source that has its padding.

int64_t fit_panels(Plan *plan, const Layer *layer);
void run_panels(Launch *launch);

// drivers/depthwise.c

int64_t fit_depthwise(Plan *plan, const Layer *layer);
void run_depthwise(Launch *launch);

// drivers/winograd.c

bool suits_winograd(const Layer *layer);
int64_t fit_winograd(Plan *plan, const Layer *layer);
// False if the values do not suit it. The output is then unspecified.
bool run_winograd(Launch *launch);
