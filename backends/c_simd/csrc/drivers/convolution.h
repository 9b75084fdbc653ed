// What the three kernels of a convolution share. Each is a matrix product in which one factor, the taps of all
// windows, exists only as two tables of offsets into a padded copy of what one tile of windows covers: the patch.
//
// The other factor and the result are held in panels, whose rows are a few vectors long. The lanes are the channels
// of the responses; or, where a group has too few of those to fill a vector, they are the groups.
#pragma once

#include "plan.h"

enum { PANEL_BYTES = 64 << 10, PATCH_BYTES = 384 << 10 }; // of a tile's responses, and of its source

static inline double filled_share(int64_t count, int64_t lanes) { return (double)count / round_up(count, lanes); }

// Fills in all of plan->convolution but for its blocks, or returns false. The arguments are positions of operands.
bool fit_convolution(Plan *plan, int source, int responses, int filters, bool transposed);

// Chooses tiles of about so many windows, and lays out a patch for them with so many channels.
void fit_tiles(Plan *plan, int64_t windows, int64_t channels, int64_t most_bytes);

// Sets the patch's strides along the axes, for places of so many bytes, and returns the bytes of all those. With
// `dense_rows`, neighbouring windows of a row read neighbouring places, whatever their stride.
int64_t lay_out_volumes(Convolution *conv, int64_t bytes, bool dense_rows);

// One of the `operands` of a convolution, for a tile of the groups.
static inline Box located(const Box *layout, const Tile *groups, int operand) {
    Box box = *layout;
    box.at = groups->at[operand];
    box.size[GROUP_DIM] = groups->cols;
    return box;
}

// A panel for the elements of `like`. Its rows lie along the dimension `across`, and the others count the rows.
Box panel_for(const Convolution *conv, char *at, const Box *like, int across);

// Fills a panel of so many rows, with zeros in the lanes that are left over: anything else could be a slow denormal.
void fill_panel(const Convolution *conv, const Cast *cast, char *at, const Box *from, int across, int64_t rows);

// `fill_patch` zeroes a patch if the tile meets the padding, and then copies the rest.
bool meets_padding(const Convolution *conv, Interval tile, int dim);
void copy_patch(const Convolution *conv, const Cast *cast, const Box *patch, const Box *source,
                const Interval tile[BOX_RANK]);
void fill_patch(const Convolution *conv, const Cast *cast, char *patch, const Box *source,
                const Interval tile[BOX_RANK]);

// Windows of a tile that have the same taps, along one axis: every `divisor`-th. Mostly, that is all of them.
typedef struct {
    Interval windows, taps; // the windows count from the start of the tile
} Phase;

Phase phase_of(const Axis *axis, Interval tile, int64_t first);

// From one of a phase's windows to the next along an axis, and from one of its taps.
Offsets window_step(const Convolution *conv, const Box *panel, int dim);
Offsets tap_step(const Convolution *conv, const Box *panel, int dim);

// These list a phase's windows, which are rows of `panel`; and its taps, for each channel. They return how many.
int64_t list_windows(Offsets *list, const Convolution *conv, const Box *panel, const Phase phase[BOX_RANK]);
int64_t list_taps(Offsets *list, const Convolution *conv, const Box *panel, const Phase phase[BOX_RANK],
                  const Interval tile[BOX_RANK]);

// The product for a panel with so many channels.
void multiply_indirectly(const Plan *plan, Indirect product, int64_t channels, bool pairs);

// Adds up the parts of a block of the filters' gradient, which lie end to end in the shared memory.
char *joined_parts(const Launch *launch, int64_t block, int64_t bytes);

// Takes over a fitted convolution, if its groups have so few filters that it is better done by drivers/stencil.c.
bool plan_stencil(Plan *plan);

// Takes the next part of some scratch memory.
static inline void *carve(char **scratch, int64_t bytes) {
    *scratch += round_up(bytes, CACHE_LINE);
    return *scratch - round_up(bytes, CACHE_LINE);
}
