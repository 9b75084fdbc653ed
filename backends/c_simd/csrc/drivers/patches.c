// The layout of a convolution's patches and panels, and the tables of offsets into them.
#include "drivers/convolution.h"

enum { SLICE_BYTES = 32 << 10, FEWEST_WINDOWS = 48, FEWEST_ROWS = 4 };

static int64_t itemsize(const Plan *plan) { return ITEMSIZE[plan->kernel->types[0]]; }

// The first two core dimensions become `outer` and the other of SAMPLE and CHANNEL.
static Box layout_of(const Plan *plan, int k, int outer) {
    const Operand *operand = &plan->operands[k];
    Box box = {.size = {plan->dims[0].size}, .stride = {plan->dims[0].stride[k]}};
    const int dims[] = {outer, SAMPLE + CHANNEL - outer, DEPTH_DIM, HEIGHT_DIM, WIDTH_DIM};
    for (int d = 0; d < 5; d++) box.size[dims[d]] = operand->size[d], box.stride[dims[d]] = operand->stride[d];
    return box;
}

bool fit_convolution(Plan *plan, int source, int responses, int filters, bool transposed) {
    Convolution *conv = &plan->convolution;
    sort_dims(plan, 0);
    merge_dims(plan);
    conv->source = layout_of(plan, source, SAMPLE);
    conv->responses = layout_of(plan, responses, SAMPLE);
    conv->filters = layout_of(plan, filters, transposed ? CHANNEL : SAMPLE);
    conv->axes[SAMPLE] = (Axis){conv->source.size[SAMPLE], .taps = 1, .stride = 1, .dilation = 1, .divisor = 1};
    conv->taps = conv->windows = 1;
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) {
        Axis *axis = &conv->axes[dim];
        if (!read_axis(axis, plan->attributes, dim, conv->responses.size[dim], conv->filters.size[dim])) return false;
        if (transposed) *axis = (Axis){axis->windows, axis->taps, 1, -axis->dilation, -axis->padding, axis->stride};
        conv->taps *= axis->taps;
    }

    const Filtering *loop = plan->kernel->filtering;
    int64_t outputs = conv->responses.size[CHANNEL], lanes = loop->lanes;
    conv->grouped = filled_share(plan->dims[0].size, lanes) > 1.5 * filled_share(outputs, lanes);
    conv->itemsize = itemsize(plan);
    conv->vector = lanes * conv->itemsize;
    conv->unit = conv->grouped ? conv->vector : conv->itemsize;
    conv->width = min(outputs, loop->span * conv->vector / conv->unit);
    conv->pitch = round_up(conv->width * conv->unit, conv->vector);
    set_tiles(plan, 1, conv->grouped ? lanes : 1);

    double terms = (double)conv->taps * conv->source.size[CHANNEL], rows = 1;
    for (int dim = SAMPLE; dim < BOX_RANK; dim++) rows *= conv->axes[dim].windows, terms /= conv->axes[dim].divisor;
    plan->cycles = plan->tiles * (ceil_div(outputs * conv->unit, conv->vector) * (rows + 8) * (terms / 2 + 8) + 1000);
    return terms * rows < 0x1p56 && (double)conv->taps * conv->source.size[CHANNEL] < 0x1p36;
}

// Along an axis, a patch is one run of the source. Or, if that would be longer, as with wide gaps between the taps or
// the windows, it is `unfolded`: a run for each tap, of just the elements that it reads.
static int64_t whole_run(const Axis *axis, int64_t windows) {
    return ceil_div((windows - 1) * axis->stride + extent(axis), axis->divisor);
}

static int64_t tap_run(const Axis *axis) { return ceil_div(axis->tile, axis->divisor); }
static bool is_unfolded(const Axis *axis) { return whole_run(axis, axis->tile) > axis->taps * tap_run(axis); }

// An odd number of lines spreads the channels, or the places, over the sets of the cache.
static int64_t spread(int64_t bytes) { return bytes % (4 * CACHE_LINE) ? bytes : bytes + CACHE_LINE; }

int64_t lay_out_volumes(Convolution *conv, int64_t bytes, bool dense_rows) {
    for (int dim = BOX_RANK - 1; dim >= SAMPLE; dim--) {
        const Axis *axis = &conv->axes[dim];
        conv->unfolded[dim] = is_unfolded(axis) || (dense_rows && dim == WIDTH_DIM && axis->stride > 1);
        conv->patch.stride[dim] = bytes;
        bytes *= conv->unfolded[dim] ? axis->taps * tap_run(axis) : whole_run(axis, axis->tile);
    }
    return bytes;
}

static void lay_out_patch(Convolution *conv, int64_t channels) {
    bool channels_last = !conv->grouped && conv->source.stride[CHANNEL] == conv->itemsize;
    int64_t bytes = lay_out_volumes(conv, channels_last ? spread(channels * conv->unit) : conv->unit, false);
    int64_t *stride = conv->patch.stride;
    stride[GROUP_DIM] = conv->itemsize;
    stride[CHANNEL] = channels_last ? conv->unit : spread(bytes);
    conv->patch_bytes = round_up(channels_last ? bytes : channels * stride[CHANNEL], CACHE_LINE);
}

void fit_tiles(Plan *plan, int64_t windows, int64_t channels, int64_t most_bytes) {
    Convolution *conv = &plan->convolution;
    do {
        conv->windows = 1;
        for (int dim = BOX_RANK - 1; dim >= SAMPLE; dim--) {
            Axis *axis = &conv->axes[dim];
            // Rows that share their taps should be staged together.
            int64_t rows = dim == WIDTH_DIM && axis[-1].taps > 1 ? min(axis[-1].windows, FEWEST_ROWS) : 1;
            axis->tile = even_share(axis->windows, windows / conv->windows / rows);
            conv->windows *= axis->tile;
        }
        lay_out_patch(conv, channels);
    } while (conv->patch_bytes > most_bytes && (windows = windows * 3 / 4) >= FEWEST_WINDOWS);
}

Box panel_for(const Convolution *conv, char *at, const Box *like, int across) {
    Box panel = *like;
    panel.at = at;
    for (int64_t dim = BOX_RANK - 1, bytes = conv->pitch; dim >= CHANNEL; dim--)
        if (dim != across) panel.stride[dim] = bytes, bytes *= panel.size[dim];
    panel.stride[across] = conv->unit;
    panel.stride[GROUP_DIM] = conv->itemsize;
    return panel;
}

static bool leaves_lanes(const Convolution *conv, int64_t groups, int64_t channels) {
    return (conv->grouped ? groups : channels) * conv->itemsize % conv->vector;
}

void fill_panel(const Convolution *conv, const Cast *cast, char *at, const Box *from, int across, int64_t rows) {
    if (leaves_lanes(conv, from->size[GROUP_DIM], from->size[across])) memset(at, 0, rows * conv->pitch);
    Box panel = panel_for(conv, at, from, across);
    panel.stride[GROUP_DIM] = cast_out_size(cast);
    transfer_box(cast, &panel, from);
}

// The first element of the source that a tile may read: with this tap, if the axis is unfolded.
static int64_t run_start(const Convolution *conv, int dim, Interval tile, int64_t tap) {
    const Axis *axis = &conv->axes[dim];
    if (!conv->unfolded[dim]) tap = axis->dilation < 0 ? axis->taps - 1 : 0;
    return ceiling(reach(axis, tile.first, tap), axis->divisor);
}

static void copy_runs(const Convolution *conv, const Cast *cast, Box to, Box from, const Interval *tile, int dim) {
    if (dim == BOX_RANK) {
        transfer_box(cast, &to, &from);
        return;
    }
    const Axis *axis = &conv->axes[dim];
    bool unfolded = conv->unfolded[dim];
    int64_t length = unfolded ? ceil_div(tile[dim].count, axis->divisor) : whole_run(axis, tile[dim].count);
    int64_t step = unfolded ? axis->stride : 1;
    for (int64_t tap = 0; tap < (unfolded ? axis->taps : 1); tap++) {
        int64_t start = run_start(conv, dim, tile[dim], tap);
        int64_t first = max(ceiling(-start, step), 0), last = min(ceiling(from.size[dim] - start, step), length);
        if (first >= last) continue;
        Box run = from, room = to;
        run.at += (start + first * step) * run.stride[dim];
        run.size[dim] = last - first;
        run.stride[dim] *= step;
        room.at += (tap * tap_run(axis) + first) * room.stride[dim];
        copy_runs(conv, cast, room, run, tile, dim + 1);
    }
}

void copy_patch(const Convolution *conv, const Cast *cast, const Box *patch, const Box *source,
                const Interval tile[BOX_RANK]) {
    copy_runs(conv, cast, *patch, *source, tile, SAMPLE);
}

bool meets_padding(const Convolution *conv, Interval tile, int dim) {
    const Axis *axis = &conv->axes[dim];
    int64_t least = reach(axis, tile.first, axis->dilation < 0 ? axis->taps - 1 : 0);
    int64_t most = least + (tile.count - 1) * axis->stride + extent(axis) - 1;
    return least < 0 || most / axis->divisor >= conv->source.size[dim];
}

void fill_patch(const Convolution *conv, const Cast *cast, char *patch, const Box *source,
                const Interval tile[BOX_RANK]) {
    bool gaps = leaves_lanes(conv, source->size[GROUP_DIM], 0);
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) gaps |= meets_padding(conv, tile[dim], dim);
    if (gaps) memset(patch, 0, conv->patch_bytes);
    Box room = conv->patch;
    room.at = patch;
    room.stride[GROUP_DIM] = cast_out_size(cast);
    copy_patch(conv, cast, &room, source, tile);
}

// The distance between the taps of a phase.
static int64_t tap_period(const Axis *axis) {
    int64_t a = axis->divisor, b = max(axis->dilation, -axis->dilation);
    for (int64_t rest; a > 1 && b; a = b, b = rest) rest = a % b;
    return axis->divisor / a;
}

Phase phase_of(const Axis *axis, Interval tile, int64_t first) {
    if (axis->divisor == 1) return (Phase){{0, tile.count}, {0, axis->taps}};
    int64_t tap = 0;
    while (tap < axis->taps && reach(axis, tile.first + first, tap) % axis->divisor) tap++;
    return (Phase){{first, ceil_div(tile.count - first, axis->divisor)},
                   {tap, ceil_div(axis->taps - tap, tap_period(axis))}};
}

// Makes a list `times` as long, with copies that are each a step further on.
static int64_t repeat(Offsets *list, int64_t count, int64_t times, Offsets step) {
    Offsets shift = step;
    for (Offsets *copy = list + count; copy < list + times * count; copy += count) {
        for (int64_t i = 0; i < count; i++)
            copy[i] = (Offsets){list[i].source + shift.source, list[i].panel + shift.panel};
        shift = (Offsets){shift.source + step.source, shift.panel + step.panel};
    }
    return times * count;
}

Offsets window_step(const Convolution *conv, const Box *panel, int dim) {
    const Axis *axis = &conv->axes[dim];
    int64_t places = conv->unfolded[dim] ? 1 : axis->stride;
    return (Offsets){places * conv->patch.stride[dim], axis->divisor * panel->stride[dim]};
}

Offsets tap_step(const Convolution *conv, const Box *panel, int dim) {
    const Axis *axis = &conv->axes[dim];
    int64_t period = tap_period(axis);
    int64_t places = conv->unfolded[dim] ? period * tap_run(axis) : period * axis->dilation / axis->divisor;
    return (Offsets){places * conv->patch.stride[dim], period * panel->stride[dim]};
}

int64_t list_windows(Offsets *list, const Convolution *conv, const Box *panel, const Phase phase[BOX_RANK]) {
    int64_t count = 1;
    *list = (Offsets){0};
    for (int dim = SAMPLE; dim < BOX_RANK; dim++) list->panel += phase[dim].windows.first * panel->stride[dim];
    for (int dim = BOX_RANK - 1; dim >= SAMPLE; dim--)
        count = repeat(list, count, phase[dim].windows.count, window_step(conv, panel, dim));
    return count;
}

int64_t list_taps(Offsets *list, const Convolution *conv, const Box *panel, const Phase phase[BOX_RANK],
                  const Interval tile[BOX_RANK]) {
    *list = (Offsets){0};
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) {
        const Axis *axis = &conv->axes[dim];
        int64_t tap = phase[dim].taps.first, place = tap * tap_run(axis);
        if (!conv->unfolded[dim]) {
            place = reach(axis, tile[dim].first + phase[dim].windows.first, tap) / axis->divisor;
            place -= run_start(conv, dim, tile[dim], tap);
        }
        list->source += place * conv->patch.stride[dim];
        list->panel += tap * panel->stride[dim];
    }
    int64_t count = 1;
    for (int dim = BOX_RANK - 1; dim >= DEPTH_DIM; dim--)
        count = repeat(list, count, phase[dim].taps.count, tap_step(conv, panel, dim));
    return repeat(list, count, panel->size[CHANNEL], (Offsets){conv->patch.stride[CHANNEL], panel->stride[CHANNEL]});
}

// A slice of b stays in the first-level cache while all of the rows pass it.
void multiply_indirectly(const Plan *plan, Indirect product, int64_t channels, bool pairs) {
    const Filtering *loop = plan->kernel->filtering;
    const Convolution *conv = &plan->convolution;
    int64_t left = product.k, slice = left ? even_share(left, SLICE_BYTES / conv->pitch) : 0;
    product.vectors = ceil_div(channels * conv->unit, conv->vector);
    do {
        product.k = min(slice, left);
        (pairs ? loop->multiply_pairs : loop->multiply[conv->grouped])(&product);
        product.terms += product.k;
        product.start = NULL;
    } while (left -= product.k);
}
