// The gradient of a convolution's filters. A task sums a block of them over a part of the windows. There are several
// parts only where blocks are too few to share out; the plan fixes them, and they are added in order.
#include "drivers/convolution.h"

enum { OUT, RESPONSES, SOURCE };
enum { MOST_ROWS = 640, BLOCK_BYTES = 256 << 10, ENOUGH_TASKS = 16, FEWEST_WINDOWS = 512 };

static int64_t row_count(const Convolution *conv) { return conv->channels * conv->taps; }
static int64_t panel_bytes(const Convolution *conv) { return row_count(conv) * conv->pitch; }
static int64_t block_bytes(const Convolution *conv) {
    return round_up(conv->block / conv->width * panel_bytes(conv), CACHE_LINE);
}
static int64_t blocks_across(const Convolution *conv) { return ceil_div(conv->filters.size[SAMPLE], conv->block); }
static int64_t blocks_down(const Convolution *conv) { return ceil_div(conv->filters.size[CHANNEL], conv->channels); }
static int64_t block_count(const Plan *plan) {
    return plan->tiles * blocks_across(&plan->convolution) * blocks_down(&plan->convolution);
}

// What concerns a block, of each operand.
typedef struct {
    Box filters, responses, source;
} Block;

static Block find_block(const Launch *launch, int64_t index) {
    const Convolution *conv = &launch->plan->convolution;
    int64_t across = blocks_across(conv), down = blocks_down(conv);
    int64_t o = index % across * conv->block, c = index / across % down * conv->channels;
    Tile groups;
    seek_tile(&groups, launch, index / across / down, index / across / down + 1);
    Box filters = narrowed(located(&conv->filters, &groups, OUT), SAMPLE, o, conv->block);
    return (Block){narrowed(filters, CHANNEL, c, conv->channels),
                   narrowed(located(&conv->responses, &groups, RESPONSES), CHANNEL, o, conv->block),
                   narrowed(located(&conv->source, &groups, SOURCE), CHANNEL, c, conv->channels)};
}

static void add_tile(const Plan *plan, const Block *block, int64_t index, char *sums, char *scratch) {
    const Convolution *conv = &plan->convolution;
    char *patch = carve(&scratch, conv->patch_bytes), *panel = carve(&scratch, conv->windows * conv->pitch);
    Offsets *windows = (Offsets *)scratch, *taps = windows + conv->windows;
    Interval tile[BOX_RANK];
    Phase phase[BOX_RANK];
    locate_tile(tile, conv->axes, index);
    for (int dim = SAMPLE; dim < BOX_RANK; dim++) phase[dim] = phase_of(&conv->axes[dim], tile[dim], 0);
    Box responses = cropped(block->responses, tile);
    Box terms = panel_for(conv, panel, &responses, CHANNEL), rows = panel_for(conv, sums, &block->filters, SAMPLE);
    Indirect product = {sums, patch, panel, .rows = taps, .terms = windows};
    product.m = list_taps(taps, conv, &rows, phase, tile);
    product.k = list_windows(windows, conv, &terms, phase);
    fill_patch(conv, &plan->operands[SOURCE].cast, patch, &block->source, tile);
    for (int64_t o = 0; o < responses.size[CHANNEL]; o += conv->width, product.c += panel_bytes(conv)) {
        Box own = narrowed(responses, CHANNEL, o, conv->width);
        fill_panel(conv, &plan->operands[RESPONSES].cast, panel, &own, CHANNEL, product.k);
        multiply_indirectly(plan, product, own.size[CHANNEL], false);
    }
}

static void write_block(const Plan *plan, const Block *block, char *sums) {
    const Convolution *conv = &plan->convolution;
    for (int64_t o = 0; o < block->filters.size[SAMPLE]; o += conv->width, sums += panel_bytes(conv)) {
        Box out = narrowed(block->filters, SAMPLE, o, conv->width), panel = panel_for(conv, sums, &out, SAMPLE);
        transfer_box(&plan->operands[OUT].cast, &out, &panel);
    }
}

static void sum_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Convolution *conv = &plan->convolution;
    int64_t tiles = tile_count(conv->axes), parts = conv->parts, bytes = block_bytes(conv);
    char *own = parts == 1 ? carve(&scratch, bytes) : NULL;
    for (int64_t task = first; task < last; task++) {
        Block block = find_block(launch, task / parts);
        char *sums = memset(own ? own : launch->shared + task * bytes, 0, bytes);
        for (int64_t part = task % parts, tile = part * tiles / parts; tile < (part + 1) * tiles / parts; tile++)
            add_tile(plan, &block, tile, sums, scratch);
        if (own) write_block(plan, &block, sums);
    }
}

char *joined_parts(const Launch *launch, int64_t block, int64_t bytes) {
    const Plan *plan = launch->plan;
    const Convolution *conv = &plan->convolution;
    char *sums = launch->shared + block * conv->parts * bytes;
    for (int64_t part = 1; part < conv->parts; part++)
        plan->loops[plan->kernel->types[0]]->add(sums, sums, sums + part * bytes, NULL, bytes / conv->itemsize);
    return sums;
}

static void join_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    for (int64_t index = first; index < last; index++) {
        Block block = find_block(launch, index);
        write_block(launch->plan, &block, joined_parts(launch, index, block_bytes(&launch->plan->convolution)));
    }
}

static void run(Launch *launch) {
    int64_t blocks = block_count(launch->plan), parts = launch->plan->convolution.parts;
    run_tasks(launch, sum_parts, blocks * parts);
    if (parts > 1 && !launch->fault) run_tasks(launch, join_parts, blocks);
}

void plan_conv_weight(Plan *plan) {
    Convolution *conv = &plan->convolution;
    if (!fit_convolution(plan, SOURCE, RESPONSES, OUT, false) || plan_stencil(plan)) return;
    conv->channels = even_share(conv->source.size[CHANNEL], min(MOST_ROWS / conv->taps, MOST_CHANNELS));
    int64_t panels = ceil_div(conv->filters.size[SAMPLE], conv->width);
    conv->block = even_share(panels, BLOCK_BYTES / panel_bytes(conv)) * conv->width;
    fit_tiles(plan, PANEL_BYTES / conv->pitch, conv->channels, PATCH_BYTES);
    int64_t blocks = block_count(plan), most_parts = tile_count(conv->axes) / ceil_div(FEWEST_WINDOWS, conv->windows);
    conv->parts = max(min(ceil_div(ENOUGH_TASKS, blocks), most_parts), 1);

    plan->scratch_bytes = conv->patch_bytes + round_up(conv->windows * conv->pitch, CACHE_LINE) +
                          round_up((conv->windows + row_count(conv)) * sizeof(Offsets), CACHE_LINE);
    if (conv->parts == 1)
        plan->scratch_bytes += block_bytes(conv);
    else
        plan->shared_bytes = blocks * conv->parts * block_bytes(conv);
    plan->max_threads = blocks * conv->parts;
    plan->run = run;
}
