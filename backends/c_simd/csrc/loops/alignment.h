// The recurrence of connectionist temporal classification, a vector of states at a time.

INLINE Vec log_sum_of_three(Vec a, Vec b, Vec c) {
    Vec peak = greater(a, greater(b, c)), shift = WHERE(magnitude(peak) < INFINITY, peak, splat(0));
    return log_of(exp_of(a - shift) + exp_of(b - shift) + exp_of(c - shift)) + shift;
}

static int64_t ctc_bytes(int64_t states, int64_t cells) { return 2 * (2 + states + LANES) * SIZE; }

// Two rows of sums take turns. Each has two impossible states before it, and room for a whole last vector.
static void row_ctc_paths(const Row *row) {
    int64_t states = row->n, pitch = 2 + states + LANES;
    const T *skips = row->x, *emitted = row->others[0];
    T *sums = row->scratch, *out = row->out;
    for (int64_t i = 0; i < 2 * pitch; i++) sums[i] = i == 2 ? 0 : -INFINITY;
    for (int64_t time = 0; time < row->k / states; time++, emitted += states, out += states) {
        T *before = sums + time % 2 * pitch + 2, *after = sums + (time + 1) % 2 * pitch + 2;
        for (int64_t s = 0; s < states; s += LANES) {
            int64_t lanes = min(states - s, LANES);
            Vec skipping = load(before + s - 2) + load_some(skips + s, lanes);
            Vec sum =
                log_sum_of_three(load(before + s), load(before + s - 1), skipping) + load_some(emitted + s, lanes);
            store(after + s, sum);
            store_part(out + s, sum, lanes);
        }
    }
}
