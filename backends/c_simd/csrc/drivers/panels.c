// A convolution as the product of its places with panels of filters. A task is a block of places and a few panels, a
// part of which stays in the second-level cache while the next is fetched. The sums are made in parts that only the
// sizes of a filter decide.
#include "drivers/layers.h"

enum { DEEPEST_PART = 512, MOST_PLACES = 576, ENOUGH_TASKS = 8 };

// Neighbouring taps are one run of terms, if their channels follow each other in the source.
static bool joins_taps(const Layer *layer) {
    return layer->source.stride[WIDTH_DIM] * layer->axes[WIDTH_DIM].dilation == layer->channels;
}

static void list_runs(const Layer *layer, int64_t *runs) {
    const Axis *axes = layer->axes;
    const int64_t *stride = layer->source.stride;
    for (int64_t d = 0; d < axes[DEPTH_DIM].taps; d++)
        for (int64_t h = 0; h < axes[HEIGHT_DIM].taps; h++)
            for (int64_t w = 0; w < (joins_taps(layer) ? 1 : axes[WIDTH_DIM].taps); w++)
                *runs++ = d * axes[DEPTH_DIM].dilation * stride[DEPTH_DIM] +
                          h * axes[HEIGHT_DIM].dilation * stride[HEIGHT_DIM] +
                          w * axes[WIDTH_DIM].dilation * stride[WIDTH_DIM];
}

// Where the windows of some places start.
static void list_places(const Layer *layer, int64_t *places, int64_t first, int64_t count) {
    const Axis *axes = layer->axes;
    int inner = WIDTH_DIM;
    while (inner > SAMPLE && axes[inner].windows == 1) inner--;
    for (int64_t i = 0, step = axes[inner].stride * layer->source.stride[inner]; i < count;) {
        int64_t at = 0, rest = first + i, end = min(count, i + axes[inner].windows - rest % axes[inner].windows);
        for (int dim = inner; dim >= SAMPLE; rest /= axes[dim--].windows)
            at += rest % axes[dim].windows * axes[dim].stride * layer->source.stride[dim];
        for (; i < end; at += step) places[i++] = at;
    }
}

typedef struct {
    int64_t height, panels, down, across;
} Blocks;

static Blocks divide(const Launch *launch) {
    const Layer *layer = layer_of(launch);
    int64_t depth = min(layer->taps * layer->channels, DEEPEST_PART), threads = launch->threads;
    int64_t panels = ceil_div(layer->filters, layer->loops->width);
    int64_t together = max(second_cache_bytes() / 4 / (depth * layer->loops->width * sizeof(float)), 1);
    int64_t height = block_height(launch, layer->places, MOST_PLACES), down = ceil_div(layer->places, height);
    int64_t each = even_share(panels, together);
    for (; each > 1; each--) { // until the tasks share out evenly
        int64_t tasks = layer->groups * down * ceil_div(panels, each);
        if (tasks >= ENOUGH_TASKS * threads || down % threads == 0 || (tasks % threads == 0 && panels % each == 0))
            break;
    }
    return (Blocks){height, each, down, ceil_div(panels, each)};
}

// The terms of a part are whole runs, or a piece of one.
typedef struct {
    int64_t first, count, length;
} Part;

static Part part_at(const Layer *layer, int64_t first) {
    int64_t run = layer->channels * (joins_taps(layer) ? layer->axes[WIDTH_DIM].taps : 1);
    int64_t runs = layer->taps * layer->channels / run;
    if (run > DEEPEST_PART) return (Part){first, 1, min(even_share(run, DEEPEST_PART), run - first % run)};
    return (Part){first, min(even_share(runs, DEEPEST_PART / run), runs - first / run), run};
}

static void sum_block(const Layer *layer, Terms terms, Epilogue to, const float *panels) {
    int64_t width = layer->loops->width, depth = layer->taps * layer->channels;
    int64_t run = layer->channels * (joins_taps(layer) ? layer->axes[WIDTH_DIM].taps : 1);
    const float *source = terms.x;
    for (int64_t first = 0, end; first < depth; first = end) {
        Part part = part_at(layer, first);
        end = first + part.count * part.length;
        terms.x = source + first % run, terms.runs = (const int64_t *)layer->own + first / run;
        terms.count = part.count, terms.length = part.length, terms.continues = first > 0;
        terms.coming_bytes = (end - first) * width * sizeof(float);
        terms.panel = panels + first * width;
        terms.to = end == depth ? to : (Epilogue){to.out, to.bias, .pitch = to.pitch};
        if (first) terms.to.bias = layer->zeros;
        // After the last part comes the first of the next task.
        terms.coming = ((end < depth ? end : round_up(terms.n, width) / width * depth) - first) * width * sizeof(float);
        layer->loops->sum_terms(&terms);
    }
}

static void sum_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Layer *layer = layer_of(launch);
    Blocks blocks = divide(launch);
    int64_t *places = (int64_t *)scratch, width = layer->loops->width, pitch = round_up(layer->filters, width);
    for (int64_t task = first, each = layer->groups * blocks.across; task < last; task++) {
        int64_t place = task / each * blocks.height, group = task % each / blocks.across;
        int64_t filter = task % blocks.across * blocks.panels * width;
        Terms terms = {(const float *)layer->source.at + group * layer->source.stride[GROUP_DIM], .places = places,
                       .m = min(blocks.height, layer->places - place),
                       .n = min(blocks.panels * width, layer->filters - filter),
                       .pitch = width * layer->taps * layer->channels};
        if (task == first || task % each == 0) list_places(layer, places, place, terms.m);
        Epilogue to = advanced(layer->to, place, filter);
        to.out += group * layer->out_group, to.bias += group * pitch;
        if (to.scale) to.scale += group * pitch, to.shift += group * pitch;
        if (to.addend) to.addend += group * layer->addend_group;
        sum_block(layer, terms, to, layer->weights + (group * pitch + filter) * layer->taps * layer->channels);
    }
}

void run_panels(Launch *launch) {
    const Layer *layer = layer_of(launch);
    Blocks blocks = divide(launch);
    list_runs(layer, layer->own);
    run_tasks(launch, sum_blocks, layer->groups * blocks.down * blocks.across);
}

int64_t fit_panels(Plan *plan, const Layer *layer) {
    plan->scratch_bytes = round_up(MOST_PLACES * sizeof(int64_t), CACHE_LINE);
    plan->cycles = (double)layer->places * layer->groups * layer->filters * (layer->taps * layer->channels + 8) / 16;
    return layer->taps * sizeof(int64_t);
}
