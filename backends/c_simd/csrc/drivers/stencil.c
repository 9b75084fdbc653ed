// The three kernels of a convolution whose groups have too few filters to fill a vector, as when it is depthwise.
// Nothing is transposed: the lanes are the windows of a row; or, if channels are last, the groups.
//
// A task is a tile of the groups and one of the windows. For the filters' gradient it is a part of the windows instead.
// The plan fixes the parts, and they are added in order.
#include "arena.h"
#include "drivers/convolution.h"

enum { OUT, BIAS = 3 };
enum { NEAR_BYTES = 24 << 10, FAR_BYTES = 128 << 10, WIDEST_BYTES = 1024, ENOUGH_TASKS = 16 };

static bool finds_filters(const Plan *plan) { return plan->count <= BIAS; }
static int source_of(const Plan *plan) { return finds_filters(plan) ? 2 : 1; }
static int responses_of(const Plan *plan) { return finds_filters(plan) ? 1 : OUT; }
static int filters_of(const Plan *plan) { return finds_filters(plan) ? OUT : 2; }

// Whether the loops take the responses where they lie.
static bool lies_ready(const Plan *plan) {
    const Convolution *conv = &plan->convolution;
    return !plan->operands[responses_of(plan)].cast.steps &&
           (conv->responses.stride[conv->grouped ? GROUP_DIM : WIDTH_DIM] == conv->itemsize ||
            !(finds_filters(plan) || conv->grouped));
}

// A box like another in scratch memory, where the groups are the lanes or else the outermost dimension.
static Box restaged(const Convolution *conv, Box box, char *at) {
    int64_t bytes = conv->grouped ? conv->unit : conv->itemsize;
    for (int dim = BOX_RANK - 1; dim >= CHANNEL; bytes *= box.size[dim--]) box.stride[dim] = bytes;
    box.stride[GROUP_DIM] = conv->grouped ? conv->itemsize : bytes;
    box.at = at;
    return box;
}

// Of so many elements of each group of a tile.
static int64_t staged_bytes(const Plan *plan, int64_t elements) {
    const Convolution *conv = &plan->convolution;
    return round_up(elements * (conv->grouped ? conv->unit : plan->cols * conv->itemsize), CACHE_LINE);
}

static int64_t term_count(const Convolution *conv) { return conv->taps * conv->source.size[CHANNEL]; }
static int64_t filter_bytes(const Plan *plan) {
    return staged_bytes(plan, term_count(&plan->convolution) * plan->convolution.filters.size[SAMPLE]);
}

typedef struct {
    const Plan *plan;
    char *patch, *weights, *bias, *sums;
    const char *coming; // roughly where the source of the next tile starts
    Offsets *columns;
    Ladder *ladders;
    Box responses, filters; // as the loops take them
    Interval tile[BOX_RANK], last[BOX_RANK];
    Phase phase[BOX_RANK];
} Work;

static Work start_work(const Plan *plan, Arena *arena) {
    const Convolution *conv = &plan->convolution;
    int64_t outputs = conv->responses.size[CHANNEL];
    Work work = {plan, reserve(arena, conv->patch_bytes)};
    work.weights = reserve(arena, filter_bytes(plan));
    work.bias = reserve(arena, staged_bytes(plan, outputs));
    work.sums = reserve(arena, lies_ready(plan) ? 0 : staged_bytes(plan, outputs * conv->windows));
    work.columns = reserve(arena, term_count(conv) * sizeof(Offsets));
    work.ladders = reserve(arena, term_count(conv) * sizeof(Ladder));
    return work;
}

// Lists the taps of the current phase, as ladders where the step between rows is a multiple of that between taps.
static void list_ladders(Stencil *stencil, Work *work) {
    const Convolution *conv = &work->plan->convolution;
    Phase top[BOX_RANK];
    memcpy(top, work->phase, sizeof top);
    int64_t taps = top[HEIGHT_DIM].taps.count;
    top[HEIGHT_DIM].taps.count = min(taps, 1);
    int64_t columns = list_taps(work->columns, conv, &work->filters, top, work->tile);
    Offsets step = tap_step(conv, &work->filters, HEIGHT_DIM), start = {0};
    if (step.source < 0) {
        start = (Offsets){(taps - 1) * step.source, (taps - 1) * step.panel};
        step = (Offsets){-step.source, -step.panel};
    }
    int64_t period = stencil->source_row % step.source ? taps : min(stencil->source_row / step.source, taps);
    Ladder *ladder = work->ladders;
    for (const Offsets *column = work->columns; column < work->columns + columns; column++)
        for (int64_t first = 0; first < period; first++)
            for (int64_t tap = first, left = ceil_div(taps - first, period), rungs; left; left -= rungs) {
                rungs = left == MOST_RUNGS + 1 ? 2 : min(left, MOST_RUNGS);
                *ladder++ = (Ladder){column->source + start.source + tap * step.source,
                                     column->panel + start.panel + tap * step.panel, rungs};
                tap += rungs * period;
            }
    stencil->ladders = work->ladders, stencil->count = ladder - work->ladders, stencil->rung = period * step.panel;
}

// For each filter, sample and sheet of the current phase. `stencil` starts at its first row and column.
static void each_sheet(Stencil stencil, const Work *work, const Offsets steps[BOX_RANK]) {
    const Plan *plan = work->plan;
    const Stencils *loops = plan->kernel->filtering->stencils;
    void (*loop)(const Stencil *) =
        (finds_filters(plan) ? loops->correlate : loops->respond)[plan->convolution.grouped];
    StencilPlace at = stencil.at;
    int64_t bias_step = plan->convolution.grouped ? plan->convolution.unit : plan->cols * plan->convolution.itemsize;
    for (int64_t n = 0; n < work->phase[SAMPLE].windows.count; n++)
        for (int64_t d = 0; d < work->phase[DEPTH_DIM].windows.count; d++)
            for (int64_t o = 0; o < work->responses.size[CHANNEL]; o++) {
                stencil.at = (StencilPlace){at.responses + n * steps[SAMPLE].panel + d * steps[DEPTH_DIM].panel +
                                                o * work->responses.stride[CHANNEL],
                                            at.source + n * steps[SAMPLE].source + d * steps[DEPTH_DIM].source,
                                            at.weights + o * work->filters.stride[SAMPLE], at.bias + o * bias_step};
                loop(&stencil);
            }
}

static void apply_phase(Work *work) {
    const Convolution *conv = &work->plan->convolution;
    const Box *responses = &work->responses;
    Stencil stencil = {{responses->at, work->patch, work->filters.at, work->bias}};
    Offsets steps[BOX_RANK];
    for (int dim = SAMPLE; dim < BOX_RANK; dim++) {
        steps[dim] = window_step(conv, responses, dim);
        stencil.at.responses += work->phase[dim].windows.first * responses->stride[dim];
    }
    int64_t groups = responses->size[GROUP_DIM], width = work->phase[WIDTH_DIM].windows.count;
    Offsets planes = steps[WIDTH_DIM], cols = {conv->patch.stride[GROUP_DIM], responses->stride[GROUP_DIM]};
    if (!conv->grouped) planes = cols, cols = steps[WIDTH_DIM];
    stencil.planes = conv->grouped ? width : groups, stencil.cols = conv->grouped ? groups : width;
    stencil.plane.responses = planes.panel, stencil.plane.source = planes.source;
    stencil.plane.weights = work->filters.stride[GROUP_DIM];
    stencil.rows = work->phase[HEIGHT_DIM].windows.count;
    stencil.response_row = steps[HEIGHT_DIM].panel, stencil.source_row = steps[HEIGHT_DIM].source;
    stencil.response_col = cols.panel;
    stencil.ahead = conv->grouped || groups == 1 ? stencil.rows * stencil.response_row : groups * planes.panel;
    stencil.coming = work->coming;
    if (conv->source.size[CHANNEL] == 1 && responses->size[CHANNEL] == 1)
        stencil.pace = min(conv->axes[HEIGHT_DIM].stride, 2) * min(conv->axes[WIDTH_DIM].stride, 2) * conv->itemsize;
    // A lone row is folded, so that its vectors are summed side by side as those of several rows are.
    int64_t lanes = conv->vector / conv->itemsize;
    bool folds = !conv->grouped && conv->axes[HEIGHT_DIM].windows == 1;
    if (folds) stencil.response_row = lanes * cols.panel, stencil.source_row = conv->vector;
    list_ladders(&stencil, work);
    if (folds && width >= lanes) {
        stencil.rows = width / lanes, stencil.cols = lanes;
        each_sheet(stencil, work, steps);
        stencil.at.responses += stencil.rows * stencil.response_row, stencil.at.source += stencil.rows * conv->vector;
        stencil.rows = 1, stencil.cols = width % lanes;
    }
    if (stencil.cols) each_sheet(stencil, work, steps);
}

static void apply_phases(Work *work, int dim) {
    if (dim == BOX_RANK) {
        apply_phase(work);
        return;
    }
    const Axis *axis = &work->plan->convolution.axes[dim];
    for (int64_t first = 0; first < min(axis->divisor, work->tile[dim].count); first++) {
        work->phase[dim] = phase_of(axis, work->tile[dim], first);
        apply_phases(work, dim + 1);
    }
}

// In a dense source, the next tile has the next rows, or else the next planes.
static const char *following(const Convolution *conv, const Box *source, const Interval tile[BOX_RANK]) {
    const Axis *axis = &conv->axes[HEIGHT_DIM];
    const char *sample = source->at + tile[SAMPLE].first * source->stride[SAMPLE];
    if (!conv->grouped && axis->tile == axis->windows)
        return sample + source->size[GROUP_DIM] * source->stride[GROUP_DIM];
    int64_t row = reach(axis, tile[HEIGHT_DIM].first + tile[HEIGHT_DIM].count, 0) / axis->divisor;
    return sample + clamp(row + 1, 0, source->size[HEIGHT_DIM]) * source->stride[HEIGHT_DIM];
}

static void process_tile(Work *work, const Tile *groups, int64_t index) {
    const Plan *plan = work->plan;
    const Convolution *conv = &plan->convolution;
    locate_tile(work->tile, conv->axes, index);
    Box source = located(&conv->source, groups, source_of(plan)), patch = conv->patch;
    // Along an axis, the gaps of a patch are still zeros if the last tile lay in the same place.
    bool stale = !work->last[WIDTH_DIM].count;
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++)
        stale |=
            memcmp(&work->last[dim], &work->tile[dim], sizeof(Interval)) && meets_padding(conv, work->tile[dim], dim);
    if (stale) memset(work->patch, 0, conv->patch_bytes);
    memcpy(work->last, work->tile, sizeof work->tile);
    patch.at = work->patch;
    work->coming = following(conv, &source, work->tile);
    copy_patch(conv, &plan->operands[source_of(plan)].cast, &patch, &source, work->tile);

    const Cast *cast = &plan->operands[responses_of(plan)].cast;
    Box responses = cropped(located(&conv->responses, groups, responses_of(plan)), work->tile);
    bool ready = lies_ready(plan);
    work->responses = ready ? responses : restaged(conv, responses, work->sums);
    if (!ready && finds_filters(plan)) transfer_box(cast, &work->responses, &responses);
    apply_phases(work, SAMPLE);
    if (!ready && !finds_filters(plan)) transfer_box(cast, &responses, &work->responses);
}

static void stage_filters(Work *work, const Tile *groups) {
    const Plan *plan = work->plan;
    const Convolution *conv = &plan->convolution;
    int64_t outputs = conv->responses.size[CHANNEL], pitch = conv->grouped ? conv->unit : plan->cols * conv->itemsize;
    // Leftovers in idle lanes could be denormals, which are slow.
    if (conv->grouped) memset(work->weights, 0, work->sums - work->weights);
    Box filters = located(&conv->filters, groups, filters_of(plan));
    work->filters = restaged(conv, filters, work->weights);
    transfer_box(&plan->operands[filters_of(plan)].cast, &work->filters, &filters);
    transfer(&plan->operands[BIAS].cast, (View){work->bias, pitch, conv->itemsize},
             (View){groups->at[BIAS], plan->operands[BIAS].stride[0], plan->dims[0].stride[BIAS]}, outputs,
             groups->cols);
}

static void respond_in_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Axis *axes = plan->convolution.axes;
    Work work = start_work(plan, &(Arena){scratch});
    // The tasks follow the order of memory, where the groups come between the samples and their volumes.
    int64_t places = tile_count(axes) / ceil_div(axes[SAMPLE].windows, axes[SAMPLE].tile);
    Tile groups;
    for (int64_t task = first, staged = -1; task < last; task++) {
        int64_t index = task / places % plan->tiles;
        if (index != staged) {
            seek_tile(&groups, launch, staged = index, index + 1);
            stage_filters(&work, &groups);
        }
        process_tile(&work, &groups, task / places / plan->tiles * places + task % places);
    }
}

static void write_filters(const Plan *plan, const Tile *groups, char *sums) {
    Box out = located(&plan->convolution.filters, groups, OUT), found = restaged(&plan->convolution, out, sums);
    transfer_box(&plan->operands[OUT].cast, &out, &found);
}

static void sum_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Convolution *conv = &plan->convolution;
    Work work = start_work(plan, &(Arena){scratch});
    int64_t tiles = tile_count(conv->axes), parts = conv->parts, bytes = filter_bytes(plan);
    for (int64_t task = first; task < last; task++) {
        Tile groups;
        seek_tile(&groups, launch, task / parts, task / parts + 1);
        char *sums = memset(parts == 1 ? work.weights : launch->shared + task * bytes, 0, bytes);
        work.filters = restaged(conv, conv->filters, sums);
        for (int64_t part = task % parts, tile = part * tiles / parts; tile < (part + 1) * tiles / parts; tile++)
            process_tile(&work, &groups, tile);
        if (parts == 1) write_filters(plan, &groups, sums);
    }
}

static void join_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    Tile groups;
    seek_tile(&groups, launch, first, last);
    for (int64_t index = first; index < last; index++, next_tile(&groups))
        write_filters(plan, &groups, joined_parts(launch, index, filter_bytes(plan)));
}

static void run(Launch *launch) {
    const Plan *plan = launch->plan;
    run_tasks(launch, finds_filters(plan) ? sum_parts : respond_in_tiles, plan->max_threads);
    if (plan->shared_bytes && !launch->fault) run_tasks(launch, join_parts, plan->tiles);
}

// Compares rough costs, in cycles for a vector of responses, with those of the product by panels.
static bool pays(const Plan *plan) {
    const Convolution *conv = &plan->convolution;
    const Axis *width = &conv->axes[WIDTH_DIM];
    int64_t lanes = conv->vector / conv->itemsize, outputs = conv->responses.size[CHANNEL];
    double terms = term_count(conv), moved = (double)conv->source.size[CHANNEL] / outputs;
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) {
        terms /= conv->axes[dim].divisor;
        moved *= (double)conv->source.size[dim] / conv->axes[dim].windows;
    }
    double panels = conv->grouped ? (terms + 8 * (1 + moved)) / filled_share(plan->dims[0].size, lanes)
                                  : (terms + 8) / filled_share(outputs, lanes) + 3 * moved;
    double per_term = conv->axes[HEIGHT_DIM].taps > 1 && !finds_filters(plan) ? 1.2 : 2;
    if (conv->grouped && conv->vector < CACHE_LINE) per_term *= 0.8; // such loads seldom straddle two lines
    double stencils = (per_term * terms + 3 * (1 + moved * (width->stride > 1 ? width->taps + 1 : 1))) /
                      filled_share(ceil_div(width->windows, width->divisor), lanes);
    return stencils + (width->divisor > 1) * lanes < panels;
}

// The length of as few equal tiles, of whole `grain`s, as are about `most` long.
static int64_t tile_length(const Axis *axis, int64_t most, int64_t grain) {
    grain = min(grain * axis->divisor, axis->windows);
    return min(even_share(ceil_div(axis->windows, grain), most / grain) * grain, axis->windows);
}

// A patch fits the first-level cache, unless its places are so wide that it would be mostly margins.
static void choose_tiles(Plan *plan) {
    Convolution *conv = &plan->convolution;
    Axis *axes = conv->axes;
    int64_t lanes = conv->vector / conv->itemsize, groups = plan->dims[0].size, channels = conv->source.size[CHANNEL];
    int64_t together = conv->grouped ? even_share(ceil_div(groups, lanes), WIDEST_BYTES / conv->vector) * lanes : 1;
    conv->unit = together * conv->itemsize;
    double bytes = conv->unit * channels; // of a window
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++)
        bytes *= (double)min(axes[dim].stride, axes[dim].taps) / axes[dim].divisor;
    int64_t windows = (conv->grouped || channels > 4 ? FAR_BYTES : NEAR_BYTES) / max(bytes, conv->unit);
    int64_t rows = axes[HEIGHT_DIM].windows % 7 ? STENCIL_ROWS : 7;
    int64_t fewest = min(rows * axes[HEIGHT_DIM].divisor, axes[HEIGHT_DIM].windows);
    conv->windows = axes[WIDTH_DIM].tile =
        tile_length(&axes[WIDTH_DIM], windows / fewest, conv->grouped ? 4 : 2 * lanes);
    conv->windows *= axes[HEIGHT_DIM].tile = tile_length(&axes[HEIGHT_DIM], windows / conv->windows, rows);
    conv->windows *= axes[DEPTH_DIM].tile = tile_length(&axes[DEPTH_DIM], windows / conv->windows, 1);
    if (!conv->grouped) together = even_share(groups, windows / conv->windows);
    conv->windows *= axes[SAMPLE].tile =
        tile_length(&axes[SAMPLE], windows / conv->windows / (conv->grouped ? 1 : together), 1);
    set_tiles(plan, 1, together);

    conv->patch_bytes = lay_out_volumes(conv, conv->unit, !conv->grouped);
    conv->patch.stride[CHANNEL] = conv->patch_bytes, conv->patch_bytes *= channels;
    conv->patch.stride[GROUP_DIM] = conv->grouped ? conv->itemsize : conv->patch_bytes;
    conv->patch_bytes = conv->patch_bytes * (conv->grouped ? 1 : plan->cols) + conv->vector;
}

bool plan_stencil(Plan *plan) {
    Convolution *conv = &plan->convolution;
    bool channels_last = conv->responses.stride[GROUP_DIM] == ITEMSIZE[plan->operands[responses_of(plan)].dtype] ||
                         conv->source.stride[GROUP_DIM] == ITEMSIZE[plan->operands[source_of(plan)].dtype];
    if (!(conv->grouped && channels_last) && !pays(plan)) return false;
    conv->grouped &= channels_last;
    choose_tiles(plan);
    int64_t tiles = tile_count(conv->axes);
    conv->parts = finds_filters(plan) ? min(ceil_div(ENOUGH_TASKS, plan->tiles), tiles) : tiles;
    if (finds_filters(plan) && conv->parts > 1) plan->shared_bytes = plan->tiles * conv->parts * filter_bytes(plan);
    Arena arena = {0};
    start_work(plan, &arena);
    plan->scratch_bytes = arena.bytes;
    plan->max_threads = plan->tiles * conv->parts;
    plan->run = run;
    return true;
}
