// The steps of recurrent layers, and their gradients. The gates of a step lie end to end in one row.

typedef struct {
    int64_t start, lanes, n;
} Span;

#define EACH_SPAN(span, count) \
    for (Span span = {0, 0, count}; (span.lanes = min(span.n - span.start, LANES)) > 0; span.start += LANES)

INLINE Vec read_gate(const void *row, int gate, Span span) {
    const T *at = (const T *)row + gate * span.n + span.start;
    return span.lanes == LANES ? load(at) : load_part(at, span.lanes);
}

INLINE void write_gate(void *row, int gate, Span span, Vec x) {
    T *at = (T *)row + gate * span.n + span.start;
    span.lanes == LANES ? store(at, x) : store_part(at, x, span.lanes);
}

// Whether the gates, which are the first input forwards and the first output backwards, are so many.
static bool four_gates_in(int64_t n, int64_t k) { return n == 4 * k; }
static bool four_gates_out(int64_t n, int64_t k) { return k == 4 * n; }
static bool three_gates_in(int64_t n, int64_t k) { return n == 3 * k; }
static bool three_gates_out(int64_t n, int64_t k) { return k == 3 * n; }

typedef struct {
    Vec i, f, u, o, c, new_c, squashed;
} Lstm;

INLINE Lstm lstm(const void *gates, const void *c, Span span) {
    Lstm s = {sigmoid_of(read_gate(gates, 0, span)), sigmoid_of(read_gate(gates, 1, span)),
              tanh_of(read_gate(gates, 2, span)), sigmoid_of(read_gate(gates, 3, span)), read_gate(c, 0, span)};
    s.new_c = fused(s.f, s.c, s.i * s.u);
    s.squashed = tanh_of(s.new_c);
    return s;
}

// Two passes, because in one the chain of dependent steps is too long for the processor to overlap.
static void row_lstm_cell(const Row *row) {
    EACH_SPAN (span, row->k) write_gate(row->second_out, 0, span, lstm(row->x, row->others[0], span).new_c);
    EACH_SPAN (span, row->k)
        write_gate(row->out, 0, span,
                   sigmoid_of(read_gate(row->x, 3, span)) * tanh_of(read_gate(row->second_out, 0, span)));
}

static void row_lstm_cell_backward(const Row *row) {
    EACH_SPAN (span, row->n) {
        Lstm s = lstm(row->others[2], row->others[3], span);
        Vec grad_h = read_gate(row->x, 0, span) + read_gate(row->others[0], 0, span);
        Vec grad_c = fused(grad_h * s.o, 1 - s.squashed * s.squashed, read_gate(row->others[1], 0, span));
        write_gate(row->out, 0, span, grad_c * s.u * (s.i * (1 - s.i)));
        write_gate(row->out, 1, span, grad_c * s.c * (s.f * (1 - s.f)));
        write_gate(row->out, 2, span, grad_c * s.i * (1 - s.u * s.u));
        write_gate(row->out, 3, span, grad_h * s.squashed * (s.o * (1 - s.o)));
        write_gate(row->second_out, 0, span, grad_c * s.f);
    }
}

typedef struct {
    Vec r, z, recalled, u;
} Gru;

INLINE Gru gru(const void *input, const void *hidden, Span span) {
    Gru s = {sigmoid_of(read_gate(input, 0, span) + read_gate(hidden, 0, span)),
             sigmoid_of(read_gate(input, 1, span) + read_gate(hidden, 1, span)), read_gate(hidden, 2, span)};
    s.u = tanh_of(fused(s.r, s.recalled, read_gate(input, 2, span)));
    return s;
}

static void row_gru_cell(const Row *row) {
    EACH_SPAN (span, row->k) {
        Gru s = gru(row->x, row->others[0], span);
        write_gate(row->out, 0, span, fused(s.z, read_gate(row->others[1], 0, span) - s.u, s.u));
    }
}

static void row_gru_cell_backward(const Row *row) {
    EACH_SPAN (span, row->n) {
        Gru s = gru(row->others[1], row->others[2], span);
        Vec grad = read_gate(row->x, 0, span) + read_gate(row->others[0], 0, span);
        Vec grad_u = grad * (1 - s.z) * (1 - s.u * s.u), grad_r = grad_u * s.recalled * (s.r * (1 - s.r));
        Vec grad_z = grad * (read_gate(row->others[3], 0, span) - s.u) * (s.z * (1 - s.z));
        write_gate(row->out, 0, span, grad_r), write_gate(row->second_out, 0, span, grad_r);
        write_gate(row->out, 1, span, grad_z), write_gate(row->second_out, 1, span, grad_z);
        write_gate(row->out, 2, span, grad_u), write_gate(row->second_out, 2, span, grad_u * s.r);
        write_gate(row->third_out, 0, span, grad * s.z);
    }
}
