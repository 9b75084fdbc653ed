// A 3 x 3 convolution, of any depth, by Winograd's transforms, which takes a quarter of the multiplications.
//
// The tiles are taken in rounds of a block for each thread. First their patches are spread over the points. Then each
// panel of filters is, a few channels at a time, and is multiplied with a block. Keeping the spread filters would save
// little, as they are four times the size, and would have to come from memory.
#include <math.h>

#include "drivers/layers.h"

enum { PART = 64, MOST_TILES = 54, FEWEST_TILES = 12, BLOCK_BYTES = 2 << 20, FEWEST_CHANNELS = 16 };
enum { PATCH_CYCLES = 200, FILTER_CYCLES = 80 }; // of the transforms, for 8 channels or filters

typedef struct {
    int64_t height;       // the tiles of a block
    int64_t first, count; // those of this round
    int64_t places[MOST_TILES];
    atomic_bool finite;
} Round;

static int64_t tiles_along(const Layer *layer, int dim) { return ceil_div(layer->axes[dim].windows, TILE_SIDE); }

static int64_t tiles_of(const Layer *layer) {
    int64_t planes = layer->axes[SAMPLE].windows * layer->axes[DEPTH_DIM].windows;
    return planes * tiles_along(layer, HEIGHT_DIM) * tiles_along(layer, WIDTH_DIM);
}

// Each tap in depth has channels of its own, which are taken a PART at a time.
static int64_t depth_of(const Layer *layer) { return layer->axes[DEPTH_DIM].taps * layer->channels; }
static int64_t part_count(const Layer *layer) { return layer->axes[DEPTH_DIM].taps * ceil_div(layer->channels, PART); }

static int64_t tallest_block(const Layer *layer) {
    int64_t fitting = clamp(BLOCK_BYTES / POINTS / sizeof(float) / PART / part_count(layer), FEWEST_TILES, MOST_TILES);
    return min(fitting - fitting % layer->loops->height, tiles_of(layer));
}

static double winograd_cycles(const Layer *layer) {
    double tiles = tiles_of(layer), pairs = (double)depth_of(layer) * round_up(layer->filters, 8);
    double spreads = ceil_div(tiles, tallest_block(layer)) * pairs * FILTER_CYCLES;
    return (max(tiles, 4) * pairs * POINTS / 2 + spreads + tiles * (depth_of(layer) + layer->filters) * PATCH_CYCLES) /
           8;
}

bool suits_winograd(const Layer *layer) {
    const Axis *axes = layer->axes;
    for (int dim = HEIGHT_DIM; dim < BOX_RANK; dim++)
        if (axes[dim].taps != 3 || axes[dim].stride != 1 || axes[dim].dilation != 1) return false;
    return layer->groups == 1 && layer->channels >= FEWEST_CHANNELS &&
           winograd_cycles(layer) < 0.9 * layer->places * layer->channels * layer->filters * layer->taps / 16;
}

// The elements from one point to the next, which keep those in different sets of the cache.
static int64_t point_pitch(int64_t count) { return padded_row(count, sizeof(float)) / sizeof(float); }

// A thread's scratch memory. All threads read the patches: for each part of the channels, point and tile in turn.
typedef struct {
    float *patches, *filters, *sums;
    int64_t patch_point, filter_point, sum_point;
} Room;

static Room divide_room(const Layer *layer, Arena *arena) {
    int64_t tiles = tallest_block(layer), width = layer->loops->width, square = POINTS * sizeof(float);
    Room room = {.patch_point = point_pitch(tiles * PART), point_pitch(PART * width), point_pitch(tiles * width)};
    room.patches = reserve(arena, part_count(layer) * square * room.patch_point);
    room.filters = reserve(arena, square * room.filter_point);
    room.sums = reserve(arena, square * room.sum_point);
    return room;
}

static float *patches_of(const Launch *launch, int64_t block) {
    return (float *)(launch->scratch + block * launch->plan->scratch_bytes);
}

// The first window of a tile.
static void locate(const Layer *layer, int64_t tile, int64_t window[BOX_RANK]) {
    for (int dim = WIDTH_DIM; dim >= SAMPLE; dim--) {
        int64_t count = dim < HEIGHT_DIM ? layer->axes[dim].windows : tiles_along(layer, dim);
        window[dim] = tile % count * (dim < HEIGHT_DIM ? 1 : TILE_SIDE);
        tile /= count;
    }
}

static void list_patch(const Layer *layer, int64_t tile, int64_t tap, const float *places[POINTS]) {
    const Box *source = &layer->source;
    int64_t at[BOX_RANK];
    locate(layer, tile, at);
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++)
        at[dim] = reach(&layer->axes[dim], at[dim], dim == DEPTH_DIM ? tap : 0);
    int64_t plane = at[SAMPLE] * source->stride[SAMPLE] + at[DEPTH_DIM] * source->stride[DEPTH_DIM];
    for (int64_t y = at[HEIGHT_DIM]; y < at[HEIGHT_DIM] + PATCH_SIDE; y++) {
        bool has_row = is_inside(layer, DEPTH_DIM, at[DEPTH_DIM]) && is_inside(layer, HEIGHT_DIM, y);
        for (int64_t x = at[WIDTH_DIM]; x < at[WIDTH_DIM] + PATCH_SIDE; x++) {
            int64_t offset = plane + y * source->stride[HEIGHT_DIM] + x * source->stride[WIDTH_DIM];
            *places++ = has_row && is_inside(layer, WIDTH_DIM, x) ? (const float *)source->at + offset : layer->zeros;
        }
    }
}

static void spread_patches(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Layer *layer = layer_of(launch);
    const Round *round = layer->own;
    int64_t point = divide_room(layer, &(Arena){0}).patch_point;
    for (int64_t tile = first; tile < last; tile++) {
        const float *places[POINTS];
        float *to = patches_of(launch, tile / round->height) + tile % round->height * PART;
        for (int64_t tap = 0; tap < layer->axes[DEPTH_DIM].taps; tap++) {
            list_patch(layer, round->first + tile, tap, places);
            for (int64_t c = 0; c < layer->channels; c += PART, to += POINTS * point)
                layer->loops->winograd.spread_patch(to, point, places, c, min(PART, layer->channels - c));
        }
    }
}

static void multiply_points(const Layer *layer, const Room *room, const float *patches, const float *panel,
                            int64_t tiles) {
    enum { TURNS = POINTS / FILTER_TAPS }; // in which the next channels of one tap are fetched
    static const int64_t one_run = 0;
    int64_t width = layer->loops->width, tap = layer->channels * width;
    Terms terms = {.places = ((const Round *)layer->own)->places, &one_run, tiles, width, 1};
    terms.to = (Epilogue){.bias = layer->zeros, .pitch = width};
    terms.coming_bytes = PART / TURNS * width * sizeof(float);
    for (int64_t part = 0, c = 0; part < part_count(layer); part++, patches += POINTS * room->patch_point) {
        terms.length = min(PART, layer->channels - c), terms.continues = part > 0;
        layer->loops->winograd.spread_filters(room->filters, room->filter_point, panel + c * width, tap, terms.length);
        if ((c += PART) >= layer->channels) c = 0, panel += FILTER_TAPS * tap;
        for (int64_t point = 0; point < POINTS; point++) {
            terms.x = patches + point * room->patch_point;
            terms.panel = room->filters + point * room->filter_point;
            terms.to.out = room->sums + point * room->sum_point;
            terms.coming = (intptr_t)panel - (intptr_t)terms.panel + (c * width + point / TURNS * tap) * sizeof(float) +
                           point % TURNS * terms.coming_bytes;
            layer->loops->sum_terms(&terms);
        }
    }
}

static bool gather_tile(const Layer *layer, const Room *room, int64_t tile, const float *sums, int64_t filter) {
    const Axis *axes = layer->axes;
    int64_t window[BOX_RANK], place = 0;
    locate(layer, tile, window);
    for (int dim = SAMPLE; dim < BOX_RANK; dim++) place = place * axes[dim].windows + window[dim];
    Epilogue to = advanced(layer->to, place, filter);
    return layer->loops->winograd.gather_tile(&to, axes[WIDTH_DIM].windows,
                                              min(TILE_SIDE, axes[HEIGHT_DIM].windows - window[HEIGHT_DIM]),
                                              min(TILE_SIDE, axes[WIDTH_DIM].windows - window[WIDTH_DIM]), sums,
                                              room->sum_point, min(layer->loops->width, layer->filters - filter));
}

static void sum_panels(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Layer *layer = layer_of(launch);
    Round *round = layer->own;
    Room room = divide_room(layer, &(Arena){scratch});
    int64_t width = layer->loops->width, panels = ceil_div(layer->filters, width);
    for (int64_t task = first; task < last; task++) {
        int64_t block = task / panels, filter = task % panels * width;
        int64_t start = block * round->height, tiles = min(round->height, round->count - start);
        multiply_points(layer, &room, patches_of(launch, block),
                        layer->weights + filter * layer->taps * layer->channels, tiles);
        for (int64_t i = 0; i < tiles; i++)
            if (!gather_tile(layer, &room, round->first + start + i, room.sums + i * width, filter))
                round->finite = false;
    }
}

// Such filters count or select, and whoever uses them may rely on sums that are exact.
static bool has_whole_weights(const Layer *layer) {
    int64_t count = round_up(layer->filters, layer->loops->width) * layer->taps * layer->channels;
    for (int64_t i = 0; i < count; i++)
        if (layer->weights[i] != truncf(layer->weights[i])) return false;
    return true;
}

// An infinity or a NaN would spread over its whole tile, so a sum that is not finite ends the attempt.
bool run_winograd(Launch *launch) {
    const Layer *layer = layer_of(launch);
    if (has_whole_weights(layer)) return false;
    Round *round = layer->own;
    int64_t tiles = tiles_of(layer), tallest = tallest_block(layer);
    round->height = block_height(launch, tiles, tallest);
    for (int64_t i = 0; i < round->height; i++) round->places[i] = i * PART;
    atomic_init(&round->finite, true);
    for (round->first = 0; round->first < tiles && round->finite && !launch->fault; round->first += round->count) {
        round->count = min(launch->threads * round->height, tiles - round->first);
        run_tasks(launch, spread_patches, round->count);
        if (launch->fault) break;
        run_tasks(launch, sum_panels,
                  ceil_div(round->count, round->height) * ceil_div(layer->filters, layer->loops->width));
    }
    return round->finite;
}

int64_t fit_winograd(Plan *plan, const Layer *layer) {
    Arena arena = {0};
    divide_room(layer, &arena);
    plan->scratch_bytes = max(plan->scratch_bytes, arena.bytes);
    plan->cycles = winograd_cycles(layer);
    return sizeof(Round);
}
