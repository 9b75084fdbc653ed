// A depthwise convolution with the channels last. A task is a stretch of windows in a row, and padding is skipped.
#include "drivers/layers.h"

// How many taps of a row the loop takes at once.
static int64_t loop_width(const Axis *axis) {
    bool has_loop = axis->taps % 2 && axis->taps <= WIDEST_FILTER && axis->stride <= 2 && axis->dilation == 1;
    return has_loop ? axis->taps : 1;
}

// A bit for each of some columns, `step` apart, that is no padding.
static uint32_t columns_inside(const Layer *layer, int64_t first, int64_t step, int64_t count) {
    int64_t start = clamp(ceiling(-first, step), 0, count);
    int64_t end = clamp(ceiling(layer->source.size[WIDTH_DIM] - first, step), start, count);
    return (UINT32_C(1) << end) - (UINT32_C(1) << start);
}

static int64_t list_taps(const Layer *layer, const Stretch *stretch, const int64_t window[BOX_RANK], Taps *taps) {
    const Axis *axes = layer->axes, *across = &axes[WIDTH_DIM];
    const int64_t *stride = layer->source.stride;
    int64_t count = 0, step = across->stride / stretch->stride;
    int64_t columns = (stretch->windows - 1) * stretch->stride + stretch->width;
    for (int64_t d = 0; d < axes[DEPTH_DIM].taps; d++) {
        int64_t z = reach(&axes[DEPTH_DIM], window[DEPTH_DIM], d);
        for (int64_t h = 0; h < axes[HEIGHT_DIM].taps && is_inside(layer, DEPTH_DIM, z); h++) {
            int64_t y = reach(&axes[HEIGHT_DIM], window[HEIGHT_DIM], h);
            for (int64_t w = 0; w < across->taps && is_inside(layer, HEIGHT_DIM, y); w += stretch->width) {
                int64_t x = reach(across, window[WIDTH_DIM], w);
                taps[count++] = (Taps){
                    window[SAMPLE] * stride[SAMPLE] + z * stride[DEPTH_DIM] + y * stride[HEIGHT_DIM] +
                        x * stride[WIDTH_DIM],
                    ((d * axes[HEIGHT_DIM].taps + h) * across->taps + w) * layer->channels,
                    columns_inside(layer, x, step, columns),
                };
            }
        }
    }
    return count;
}

static void sum_stretches(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Layer *layer = layer_of(launch);
    const Axis *across = &layer->axes[WIDTH_DIM];
    Taps *taps = (Taps *)scratch;
    Stretch stretch = {(const float *)layer->source.at, layer->weights, taps, .width = loop_width(across),
                       .channels = layer->channels};
    stretch.stride = stretch.width > 1 ? across->stride : 1;
    stretch.column = across->stride / stretch.stride * layer->source.stride[WIDTH_DIM];
    int64_t each = ceil_div(across->windows, STRETCH), window[BOX_RANK];
    for (int64_t task = first, row = first / each; task < last; row++) {
        for (int64_t dim = HEIGHT_DIM, rest = row; dim >= SAMPLE; rest /= layer->axes[dim--].windows)
            window[dim] = rest % layer->axes[dim].windows;
        for (bool was_inside = false; task < min(last, (row + 1) * each); task++) {
            window[WIDTH_DIM] = (task - row * each) * STRETCH;
            stretch.windows = min(STRETCH, across->windows - window[WIDTH_DIM]);
            if (was_inside &&
                is_inside(layer, WIDTH_DIM, reach(across, window[WIDTH_DIM] + STRETCH - 1, across->taps - 1)))
                for (int64_t i = 0; i < stretch.count; i++) taps[i].source += STRETCH * stretch.stride * stretch.column;
            else
                stretch.count = list_taps(layer, &stretch, window, taps);
            was_inside = reach(across, window[WIDTH_DIM], 0) >= 0;
            stretch.to = advanced(layer->to, row * across->windows + window[WIDTH_DIM], 0);
            layer->loops->sum_stretch(&stretch);
        }
    }
}

void run_depthwise(Launch *launch) {
    const Layer *layer = layer_of(launch);
    int64_t windows = layer->axes[WIDTH_DIM].windows;
    run_tasks(launch, sum_stretches, layer->places / windows * ceil_div(windows, STRETCH));
}

int64_t fit_depthwise(Plan *plan, const Layer *layer) {
    plan->scratch_bytes = round_up(layer->taps * sizeof(Taps), CACHE_LINE);
    plan->cycles = (double)layer->places * layer->channels * (layer->taps + 8) / 16;
    return 0;
}
