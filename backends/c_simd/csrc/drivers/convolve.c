// conv and conv_transpose. A task is a tile of windows and a block of filters. A thread keeps that block packed for
// as long as its tasks need the same one. No sum depends on the tiles, the blocks or the threads.
#include "drivers/convolution.h"

enum { OUT, SOURCE, FILTERS, BIAS };
enum { MOST_PHASES = 16, PACKED_BYTES = 256 << 10, ENOUGH_TASKS = 8, FEWEST_WINDOWS = 96 };
enum { FEWEST_CHANNELS = 8, FEWEST_PLACES = 64 }; // of a pointwise convolution that is left to the matrix product

typedef struct {
    int64_t *block; // which one is packed
    char *packed, *patch, *sums;
    Offsets *windows, *taps;
} Room;

static int64_t term_count(const Convolution *conv) { return conv->taps * conv->source.size[CHANNEL]; }

// The bias follows the filters, as one more row.
static int64_t panel_bytes(const Convolution *conv) { return (term_count(conv) + 1) * conv->pitch; }

static int64_t block_count(const Convolution *conv) { return ceil_div(conv->responses.size[CHANNEL], conv->block); }

static Room divide_room(const Convolution *conv, char *scratch) {
    Room room = {carve(&scratch, sizeof(int64_t))};
    room.packed = carve(&scratch, conv->block / conv->width * panel_bytes(conv));
    room.patch = carve(&scratch, conv->patch_bytes);
    room.sums = carve(&scratch, conv->windows * conv->pitch);
    room.windows = carve(&scratch, conv->windows * sizeof(Offsets));
    room.taps = carve(&scratch, term_count(conv) * sizeof(Offsets));
    return room;
}

static int64_t room_bytes(const Convolution *conv) {
    int64_t panels = conv->block / conv->width * panel_bytes(conv) + conv->windows * conv->pitch;
    int64_t lists = (conv->windows + term_count(conv)) * sizeof(Offsets);
    return round_up(panels + conv->patch_bytes + lists, CACHE_LINE) + sizeof(Room) / sizeof(void *) * CACHE_LINE;
}

// Two channels of bfloat16 take the place of one float32. They are staged as if they were two groups.
static Box in_pairs(Box box) {
    box.size[GROUP_DIM] = 2, box.stride[GROUP_DIM] = box.stride[CHANNEL];
    box.size[CHANNEL] /= 2, box.stride[CHANNEL] *= 2;
    return box;
}

static void pack(const Plan *plan, const Cast *cast, const Tile *groups, const Box *filters, int64_t first,
                 char *panel) {
    const Convolution *conv = &plan->convolution;
    fill_panel(conv, cast, panel, filters, SAMPLE, term_count(conv));
    Box bias = {groups->at[BIAS] + first * plan->operands[BIAS].stride[0],
                {groups->cols, filters->size[SAMPLE], 1, 1, 1, 1},
                {plan->dims[0].stride[BIAS], plan->operands[BIAS].stride[0]}};
    fill_panel(conv, &plan->operands[BIAS].cast, panel + term_count(conv) * conv->pitch, &bias, CHANNEL, 1);
}

typedef struct {
    const Plan *plan;
    Room room;
    bool pairs;
    Box sums, filters; // both are panels
    Interval tile[BOX_RANK];
    Phase phase[BOX_RANK];
} Work;

static void sum_phases(Work *work, int dim) {
    const Convolution *conv = &work->plan->convolution;
    if (dim < BOX_RANK) {
        for (int64_t first = 0; first < min(conv->axes[dim].divisor, work->tile[dim].count); first++) {
            work->phase[dim] = phase_of(&conv->axes[dim], work->tile[dim], first);
            sum_phases(work, dim + 1);
        }
        return;
    }
    const Room *room = &work->room;
    const char *panel = work->filters.at, *bias = panel + term_count(conv) * conv->pitch;
    Indirect product = {work->sums.at, room->patch, panel, bias, room->windows, room->taps};
    product.m = list_windows(room->windows, conv, &work->sums, work->phase);
    product.k = list_taps(room->taps, conv, &work->filters, work->phase, work->tile);
    multiply_indirectly(work->plan, product, work->sums.size[CHANNEL], work->pairs);
}

// Whether the sums can be made where they belong, as they often can if channels are last.
static bool is_panel(const Plan *plan, const Box *out) {
    const Convolution *conv = &plan->convolution;
    int dim = conv->grouped ? GROUP_DIM : CHANNEL;
    return !plan->operands[OUT].cast.steps && out->stride[dim] == conv->itemsize &&
           out->size[dim] * conv->itemsize % conv->vector == 0 && (!conv->grouped || out->size[CHANNEL] == 1);
}

static void convolve_tiles(Launch *launch, int64_t first, int64_t last, char *scratch, bool pairs) {
    const Plan *plan = launch->plan;
    const Convolution *conv = &plan->convolution;
    int64_t tiles = tile_count(conv->axes), blocks = block_count(conv);
    Work work = {plan, divide_room(conv, scratch), pairs};
    Cast narrow = make_cast(plan->loops, BFLOAT16, BFLOAT16, BFLOAT16);
    for (int64_t task = first; task < last; task++) {
        int64_t block = task / tiles, start = block % blocks * conv->block;
        Tile groups;
        seek_tile(&groups, launch, block / blocks, block / blocks + 1);
        locate_tile(work.tile, conv->axes, task % tiles);
        Box source = located(&conv->source, &groups, SOURCE), filters = located(&conv->filters, &groups, FILTERS);
        Box responses = cropped(located(&conv->responses, &groups, OUT), work.tile);
        if (pairs) source = in_pairs(source), filters = in_pairs(filters);
        fill_patch(conv, pairs ? &narrow : &plan->operands[SOURCE].cast, work.room.patch, &source, work.tile);
        char *panel = work.room.packed;
        for (int64_t o = start; o < min(start + conv->block, responses.size[CHANNEL]); o += conv->width) {
            Box own = narrowed(filters, SAMPLE, o, conv->width), out = narrowed(responses, CHANNEL, o, conv->width);
            if (*work.room.block != block)
                pack(plan, pairs ? &narrow : &plan->operands[FILTERS].cast, &groups, &own, o, panel);
            work.filters = panel_for(conv, panel, &own, SAMPLE);
            bool direct = is_panel(plan, &out);
            work.sums = direct ? out : panel_for(conv, work.room.sums, &out, CHANNEL);
            sum_phases(&work, SAMPLE);
            if (!direct) transfer_box(&plan->operands[OUT].cast, &out, &work.sums);
            panel += panel_bytes(conv);
        }
        *work.room.block = block;
    }
}

static void convolve_singly(Launch *launch, int64_t first, int64_t last, char *scratch) {
    convolve_tiles(launch, first, last, scratch, false);
}

static void convolve_in_pairs(Launch *launch, int64_t first, int64_t last, char *scratch) {
    convolve_tiles(launch, first, last, scratch, true);
}

// All of an operand's memory is tested, which must then have no gaps.
static bool suits_pairs(const Launch *launch, int k) {
    const Plan *plan = launch->plan;
    const Operand *operand = &plan->operands[k];
    const Pairs *pairs = plan->kernel->filtering->pairs;
    int64_t count = plan->batch;
    for (int d = 0; d < MAX_CORE; d++) count *= operand->size[d];
    return pairs && plan->operands[OUT].dtype == BFLOAT16 && operand->dtype == BFLOAT16 && operand->span == count &&
           pairs->supported() && pairs->accepts(launch->data[k], count);
}

static int64_t task_count(const Plan *plan) {
    return plan->tiles * block_count(&plan->convolution) * tile_count(plan->convolution.axes);
}

static void run(Launch *launch) {
    const Plan *plan = launch->plan;
    for (int thread = 0; thread < launch->threads; thread++)
        *divide_room(&plan->convolution, launch->scratch + thread * plan->scratch_bytes).block = -1;
    bool pairs = !plan->convolution.grouped && plan->convolution.source.size[CHANNEL] % 2 == 0 &&
                 suits_pairs(launch, SOURCE) && suits_pairs(launch, FILTERS);
    run_tasks(launch, pairs ? convolve_in_pairs : convolve_singly, task_count(plan));
}

// Where the filters are too few to fill a vector, the samples can, as groups that have the same filters.
static void group_samples(Plan *plan) {
    Operand *out = &plan->operands[OUT], *source = &plan->operands[SOURCE];
    int64_t lanes = plan->kernel->filtering->lanes, samples = out->size[0];
    if (plan->batch > 1 || filled_share(samples, lanes) < 2 * filled_share(out->size[1], lanes)) return;
    plan->dims[0] = (Dim){samples, {[OUT] = out->stride[0], [SOURCE] = source->stride[0]}};
    plan->rank = 1, plan->batch = samples;
    out->size[0] = source->size[0] = 1;
}

// Makes one dimension of the places of the responses and of the source, if in both this one continues it.
static bool join_places(Offsets *step, int64_t *count, const Plan *plan, int d) {
    const Operand *out = &plan->operands[OUT], *source = &plan->operands[SOURCE];
    if (out->size[d] == 1) return true;
    if (*count == 1) *step = (Offsets){source->stride[d], out->stride[d]};
    if (source->stride[d] != *count * step->source || out->stride[d] != *count * step->panel) return false;
    *count *= out->size[d];
    return true;
}

// With one tap, a convolution is the product of a row for each place with the filters, which needs no patches.
static bool plan_pointwise(Plan *plan, bool transposed) {
    Operand *out = &plan->operands[OUT], *source = &plan->operands[SOURCE];
    Operand *filters = &plan->operands[FILTERS], *bias = &plan->operands[BIAS];
    Offsets step = {0};
    int64_t places = 1, outputs = out->size[1], channels = source->size[1];
    for (int d = 4; d >= 2; d--)
        if (filters->size[d] > 1 || plan->attributes[d - 2] != 1 || plan->attributes[d + 1] ||
            source->size[d] != out->size[d] || !join_places(&step, &places, plan, d))
            return false;
    Dim samples = {out->size[0], {[OUT] = out->stride[0], [SOURCE] = source->stride[0]}};
    bool joined = join_places(&step, &places, plan, 0);
    if (min(outputs, channels) < FEWEST_CHANNELS || (!joined && places < FEWEST_PLACES)) return false;
    if (!joined) plan->dims[plan->rank++] = samples, plan->batch *= samples.size;
    *out = (Operand){out->dtype, false, out->span, {places, outputs}, {step.panel, out->stride[1]}, out->cast};
    source->size[0] = places, source->stride[0] = step.source;
    *filters = (Operand){filters->dtype,
                         false,
                         filters->span,
                         {channels, outputs},
                         {filters->stride[!transposed], filters->stride[transposed]},
                         filters->cast};
    bias->stride[1] = bias->stride[0], bias->stride[0] = 0;
    plan->kernel = kernel_named(plan->loops[plan->kernel->types[0]]->kernels, "addmm");
    plan_matmul(plan);
    return true;
}

static void plan_either(Plan *plan, bool transposed) {
    Convolution *conv = &plan->convolution;
    if (plan_pointwise(plan, transposed)) return;
    group_samples(plan);
    if (!fit_convolution(plan, SOURCE, OUT, FILTERS, transposed) || plan_stencil(plan)) return;
    int64_t phases = 1, channels = conv->source.size[CHANNEL];
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) phases = min(phases * conv->axes[dim].divisor, MOST_PHASES);
    int64_t windows = max(PANEL_BYTES / conv->pitch, phases * FEWEST_WINDOWS);
    int64_t panels = ceil_div(conv->responses.size[CHANNEL], conv->width), together = PACKED_BYTES / panel_bytes(conv);
    for (;; windows /= 2, together /= 2) {
        fit_tiles(plan, windows, channels, min(second_cache_bytes() * 3 / 8, PATCH_BYTES));
        conv->block = even_share(panels, together) * conv->width;
        if (task_count(plan) >= ENOUGH_TASKS || windows < 2 * phases * FEWEST_WINDOWS) break;
    }
    plan->scratch_bytes = room_bytes(conv);
    plan->max_threads = task_count(plan);
    plan->run = run;
}

void plan_conv(Plan *plan) { plan_either(plan, false); }
void plan_conv_transpose(Plan *plan) { plan_either(plan, true); }
