// Matrix products. A task is a block of c. For each slice of k it packs its part of b into panels, which stay in the
// second-level cache while strips of a pass through the first. Tasks share nothing, and the slices of k are fixed by
// the plan, so each element is summed in the same order however c is divided among threads.
#include "drivers/blocked.h"

enum {
    DEPTH = 256,
    DEEPEST = 1024, // if the panels are few
    PACKED_BYTES = 256 << 10,
    MOST_PACKED_BYTES = 512 << 10,
    IDLE_LANES = 6, // that cost as much as transposing a b that is in the cache
    TALL = 96,
    TALLEST = 1536,
    GROUP = 48,        // rows of a that are staged at once: whole strips, and whole cache lines if it is transposed
    SKINNY = 4,        // with this few rows in c, each element of b is used too seldom to be worth packing
    FEW = 32,          // or with this few, if b can be read where it lies
    SCANS = 8,         // into which the search for bfloat16 that are too small is divided
    WIDE = 96,         // columns of c, from which it pays to fetch a ahead, and to stage it if it is transposed
    STEP_DEPTH = 1024, // of all the panels between two turns of fetching
    NARROW = 64,       // the longer side of a c that is too small to share out
    SHORTEST_PART = 512,
    MOST_PARTS = 32,
    DOT_DEPTH = 2048,
    STREAM_DEPTH = 16, // rows of an unpacked b that the hardware can prefetch side by side
    SMALL_BYTES = 16384,
    HUGE_BYTES = 6 << 20,
    LONGEST_STRIDE =
        4096, // columns of a that are further apart crowd into too few sets of the cache to be read in place
};

typedef struct {
    View view;
    const Cast *cast;
} Matrix;

typedef struct {
    Matrix c, a, b, addend; // matmul's addend has no cast
    int64_t m, n, k, size;
    const Pairs *pairs; // if given, bfloat16 is multiplied as it is, and not widened first
    char *next_b;       // if given, that of the next product in the batch, to be fetched meanwhile
} Problem;

// The product as it is computed, which may be that of the transposes.
static Problem orient(const Plan *plan, char *const at[]) {
    Matrix matrices[4] = {0};
    for (int i = 0; i < plan->count; i++) {
        const Operand *operand = &plan->operands[i];
        View view = {at[i], operand->stride[0], operand->stride[1]};
        matrices[i] = (Matrix){plan->matmul.swapped ? transposed(view) : view, &operand->cast};
    }
    int swap = plan->matmul.swapped;
    const int64_t *shape = plan->operands[0].size;
    return (Problem){matrices[0], matrices[1 + swap], matrices[2 - swap],        matrices[3],
                     shape[swap], shape[1 - swap],    plan->operands[1].size[1], ITEMSIZE[plan->kernel->types[0]]};
}

static View stage(Matrix matrix, char *buffer, int64_t rows, int64_t cols) {
    int64_t size = cast_out_size(matrix.cast);
    return staged(matrix.cast, (View){buffer, padded_row(cols, size), size}, matrix.view, rows, cols);
}

static Matrix part(Matrix matrix, int64_t row, int64_t col) {
    return matrix.cast ? (Matrix){shifted(matrix.view, row, col), matrix.cast} : matrix;
}

static void pack(Matrix b, View panels, int64_t k, int64_t n, const Product *product) {
    int64_t width = product->width, panel = k * panels.row, band = b.view.col < b.view.row ? STREAM_DEPTH : k;
    // Leftovers in the padding could be denormals, which are slow.
    if (n % product->grain) memset(panels.at + n / width * panel, 0, panel);
    for (int64_t p = 0; p < k; p += band) {
        View to = shifted(panels, p, 0);
        for (int64_t j = 0; j < n; j += width, to.at += panel)
            transfer(b.cast, to, shifted(b.view, p, j), min(band, k - p), min(width, n - j));
    }
}

// k counts pairs.
static void pack_pairs(const Plan *plan, View b, View panels, int64_t k, int64_t n, int64_t width) {
    if (b.row < b.col) {
        Cast words = make_cast(plan->loops, INT32, INT32, INT32);
        pack((Matrix){{b.at, 2 * b.row, b.col}, &words}, panels, k, n, &plan->kernel->product);
        return;
    }
    for (int64_t p = 0; p < k; p++)
        for (int64_t j = 0, row = p; j < n; j += width, row += k)
            plan->kernel->product.pairs->zip(shifted(panels, row, 0).at, shifted(b, 2 * p, j).at,
                                             shifted(b, 2 * p + 1, j).at, min(width, n - j));
}

// Starts some rows of c from the addend. Returns the `add` of the micro-kernel.
static int start_rows(const Plan *plan, const Problem *slice, bool started, int64_t first, int64_t rows) {
    if (plan->matmul.subtracts) return -1;
    if (started || !slice->addend.cast) return started;
    transfer(slice->addend.cast, shifted(slice->c.view, first, 0), shifted(slice->addend.view, first, 0), rows,
             slice->n);
    return true;
}

// Some memory that will be needed soon. It is fetched a few lines at a time, so that arithmetic hides the wait.
typedef struct {
    const char *at;
    int64_t bytes, pitch;        // of a run
    int64_t runs, steps, credit; // which spreads the runs evenly over the steps
} Coming;

static Coming coming(Matrix matrix, int64_t rows, int64_t cols, int64_t steps) {
    View view = matrix.view;
    int64_t size = cast_in_size(matrix.cast);
    if (view.col == size) return (Coming){view.at, cols * size, view.row, rows, steps};
    return view.row == size ? (Coming){view.at, rows * size, view.col, cols, steps} : (Coming){.steps = 1};
}

static void fetch_more(Coming *memory) {
    for (memory->credit += memory->runs; memory->credit > 0; memory->credit -= memory->steps) {
        prefetch(memory->at, memory->bytes);
        memory->at += memory->pitch;
    }
}

static void multiply_panels(const Plan *plan, const Problem *slice, bool started, char *a_room, char *b_room) {
    const Product *product = &plan->kernel->product;
    int64_t m = slice->m, n = slice->n, k = slice->pairs ? slice->k / 2 : slice->k, width = product->width;
    Strip *multiply = slice->pairs              ? slice->pairs->strip
                      : plan->matmul.by_columns ? product->column_strip
                                                : product->strip;
    Strip *multiply_direct = plan->matmul.widening ? plan->matmul.widening->strip : multiply;
    int64_t direct = plan->matmul.direct_b ? n - n % product->grain : 0;
    int64_t stretch = width * ceil_div(STEP_DEPTH, k); // the columns of a step
    int64_t steps = ceil_div(n, stretch) * ceil_div(min(m, GROUP), product->height);
    bool by_strips = slice->addend.view.col <= slice->size; // whose rows of c the strip before has fetched
    View panels = dense(b_room, width, slice->size), b = slice->b.view;
    if (slice->pairs)
        pack_pairs(plan, b, panels, k, n, width);
    else if (direct < n)
        pack(part(slice->b, 0, direct), panels, k, n - direct, product);
    Coming next_b = {0}, next_a = {0};
    if (slice->next_b)
        next_b =
            coming((Matrix){{slice->next_b, b.row, b.col}, slice->b.cast}, slice->k, n, steps * ceil_div(m, GROUP));
    for (int64_t group = 0; group < m; group += GROUP) {
        int64_t rows = min(GROUP, m - group);
        Matrix rest = part(slice->a, group, 0);
        View a = plan->matmul.by_columns ? rest.view : stage(rest, a_room, rows, slice->k);
        int add = by_strips ? 0 : start_rows(plan, slice, started, group, rows);
        if (plan->matmul.fetches && n >= WIDE)
            next_a = coming(part(rest, rows, 0), min(GROUP, m - group - rows), slice->k, steps);
        for (int64_t i = 0; i < rows; i += product->height) {
            View c = shifted(slice->c.view, group + i, 0), strip = shifted(a, i, 0);
            int64_t height = min(product->height, rows - i);
            if (by_strips) add = start_rows(plan, slice, started, group + i, height);
            for (int64_t j = 0, count; j < n; j += count) {
                fetch_more(&next_a), fetch_more(&next_b);
                count = min(stretch, (j < direct ? direct : n) - j);
                if (j < direct)
                    multiply_direct(shifted(c, 0, j), strip, shifted(b, 0, j), width * b.col, height, count, k, add);
                else
                    multiply(shifted(c, 0, j), strip, shifted(panels, 0, (j - direct) * k), k * panels.row, height,
                             count, k, add);
            }
        }
    }
}

static void multiply_dots(const Plan *plan, const Problem *slice, bool started, char *a_room, char *b_room) {
    int add = start_rows(plan, slice, started, 0, slice->m);
    View a = stage(slice->a, a_room, slice->m, slice->k);
    if (plan->matmul.widening) {
        Dots *dots = slice->pairs ? slice->pairs->dots : plan->matmul.widening->dots;
        dots(slice->c.view, a, transposed(slice->b.view), slice->m, slice->n, slice->pairs ? slice->k / 2 : slice->k,
             add);
        return;
    }
    int64_t group = !slice->b.cast->steps && slice->b.view.row == slice->size ? slice->n : SKINNY;
    for (int64_t j = 0; j < slice->n; j += group) {
        int64_t n = min(group, slice->n - j);
        View bt = stage((Matrix){transposed(shifted(slice->b.view, 0, j)), slice->b.cast}, b_room, n, slice->k);
        plan->kernel->product.dots(shifted(slice->c.view, 0, j), a, bt, slice->m, n, slice->k, add);
    }
}

static void multiply_block(const Plan *plan, const Problem *block, char *scratch) {
    char *b_room = scratch + plan->matmul.a_bytes, *c_room = b_room + plan->matmul.b_bytes;
    Problem slice = *block;
    if (!plan->matmul.direct_c) slice.c.view = (View){c_room, padded_row(block->n, block->size), block->size};
    if (!plan->matmul.direct_c && plan->matmul.subtracts)
        transfer(block->c.cast, slice.c.view, block->c.view, block->m, block->n);
    Cast narrow;
    if (block->pairs) narrow = make_cast(plan->loops, BFLOAT16, BFLOAT16, BFLOAT16);
    for (int64_t p = 0; p < block->k; p += slice.k) {
        int64_t left = block->k - p;
        slice.a = part(block->a, 0, p);
        slice.b = part(block->b, p, 0);
        slice.pairs = left > 1 ? block->pairs : NULL;
        slice.k = slice.pairs ? 2 * min(plan->matmul.depth, left / 2) : min(plan->matmul.depth, left);
        if (slice.pairs) slice.a.cast = &narrow;
        (plan->matmul.dots ? multiply_dots : multiply_panels)(plan, &slice, p > 0, scratch, b_room);
    }
    if (!plan->matmul.direct_c) transfer(block->c.cast, block->c.view, slice.c.view, block->m, block->n);
}

typedef struct {
    int64_t height, width, down, across;
} Blocks;

// As few blocks as share out evenly, and nearly square: each packs all of its b and reads all of its a.
static Blocks divide(const Launch *launch) {
    const Plan *plan = launch->plan;
    const Product *product = &plan->kernel->product;
    const int64_t *shape = plan->operands[0].size;
    int64_t m = shape[plan->matmul.swapped], n = shape[!plan->matmul.swapped], threads = launch->threads;
    int64_t down = ceil_div(m, plan->matmul.height), across = ceil_div(n, plan->matmul.width);
    if (threads == 1 && down * across == 1) return (Blocks){m, n, 1, 1};
    // Other kernels share out rows, so a thread finds its own in its cache. That is worth packing b again.
    if (plan->batch == 1 && m >= threads * TALL) down = round_up(down, threads);
    for (int64_t count; (count = plan->batch * down * across) % threads && count < 8 * threads;) {
        bool can_narrow = n > across * product->width;
        if (m > down * product->height && (!can_narrow || m / down > 2 * n / across))
            down++;
        else if (can_narrow)
            across++;
        else
            break;
    }
    int64_t height = round_up(ceil_div(m, down), product->height),
            width = round_up(ceil_div(n, across), product->width);
    return (Blocks){height, width, ceil_div(m, height), ceil_div(n, width)};
}

// Packing is all loads and stores, so nothing hides its wait for a b that is not in the cache.
static void foresee(const Plan *plan, Problem *problem) {
    View b = problem->b.view;
    int64_t step = plan->dims[0].stride[2 - plan->matmul.swapped], bytes = problem->k * problem->n * min(b.row, b.col);
    if (step == bytes && bytes <= PACKED_BYTES && problem->k <= plan->matmul.depth) problem->next_b = b.at + step;
}

static void multiply_blocks(Launch *launch, int64_t first, int64_t last, char *scratch, const Pairs *pairs) {
    Blocks blocks = divide(launch);
    int64_t each = blocks.down * blocks.across, start = first / each * each;
    Tile tile;
    for (seek_tile(&tile, launch, first / each, ceil_div(last, each)); tile.remaining;
         next_tile(&tile), start += each) {
        Problem whole = orient(launch->plan, tile.at);
        for (int64_t index = max(first - start, 0); index < min(last - start, each); index++) {
            int64_t i = index / blocks.across * blocks.height, j = index % blocks.across * blocks.width;
            Problem block = {part(whole.c, i, j),
                             part(whole.a, i, 0),
                             part(whole.b, 0, j),
                             part(whole.addend, i, j),
                             min(blocks.height, whole.m - i),
                             min(blocks.width, whole.n - j),
                             whole.k,
                             whole.size,
                             pairs};
            if (launch->plan->matmul.fetches && each == 1 && tile.remaining > 1) foresee(launch->plan, &block);
            multiply_block(launch->plan, &block, scratch);
        }
    }
}

static void multiply_singly(Launch *launch, int64_t first, int64_t last, char *scratch) {
    multiply_blocks(launch, first, last, scratch, NULL);
}

static void multiply_in_pairs(Launch *launch, int64_t first, int64_t last, char *scratch) {
    multiply_blocks(launch, first, last, scratch, launch->plan->kernel->product.pairs);
}

// One of SCANS parts of an operand.
static bool accepts(const Pairs *pairs, const Operand *operand, const char *at, int64_t part) {
    int inner = operand->stride[1] < operand->stride[0];
    int64_t length = operand->size[inner], lines = operand->size[!inner], pitch = operand->stride[!inner];
    int64_t first = lines * part / SCANS, count = lines * (part + 1) / SCANS - first;
    if (pitch == length * ITEMSIZE[BFLOAT16] && count) length *= count, count = 1;
    for (int64_t line = first; line < first + count; line++)
        if (!pairs->accepts(at + line * pitch, length)) return false;
    return true;
}

static void scan_values(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    Tile tile;
    for (int64_t task = first; task < last; task++) {
        if (task == first || task % SCANS == 0) seek_tile(&tile, launch, task / SCANS, plan->tiles);
        for (int k = 1; k <= 2; k++)
            if (!accepts(plan->kernel->product.pairs, &plan->operands[k], tile.at[k], task % SCANS))
                *(atomic_bool *)launch->shared = false;
    }
}

// Decided for the whole launch, because the two ways round differently.
static bool values_suit_pairs(Launch *launch) {
    atomic_bool *suited = (atomic_bool *)launch->shared;
    atomic_init(suited, true);
    run_tasks(launch, scan_values, launch->plan->tiles * SCANS);
    return *suited;
}

static bool layout_suits_pairs(const Operand *operand) {
    int64_t size = ITEMSIZE[BFLOAT16], inner = min(operand->stride[0], operand->stride[1]);
    return operand->dtype == BFLOAT16 && operand->cast.steps == 1 && inner == size;
}

// Where c is too small to share out, each task sums a part of k into a c of its own, and those are added in order.
// In a weight's gradient those parts are the rows that each thread has in its own cache already.
static int64_t part_bytes(const Problem *whole) { return whole->m * padded_row(whole->n, whole->size); }

static void multiply_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Problem whole = orient(launch->plan, launch->data), own = whole;
    for (int64_t index = first, parts = launch->plan->matmul.parts; index < last; index++) {
        int64_t start = whole.k / parts * index;
        own.c.view = (View){launch->shared + index * part_bytes(&whole), padded_row(whole.n, whole.size), whole.size};
        own.a = part(whole.a, 0, start), own.b = part(whole.b, start, 0);
        own.addend = index ? (Matrix){0} : whole.addend;
        own.k = index < parts - 1 ? whole.k / parts : whole.k - start;
        memset(own.c.view.at, 0, part_bytes(&whole)); // the ends of the rows are added too
        multiply_block(launch->plan, &own, scratch);
    }
}

static void run_parts(Launch *launch) {
    const Plan *plan = launch->plan;
    Problem whole = orient(plan, launch->data);
    run_tasks(launch, multiply_parts, plan->matmul.parts);
    if (launch->fault) return;
    char *sums = launch->shared;
    for (int64_t index = 1, bytes = part_bytes(&whole); index < plan->matmul.parts; index++)
        plan->loops[plan->kernel->types[0]]->add(sums, sums, sums + index * bytes, NULL, bytes / whole.size);
    transfer(whole.c.cast, whole.c.view, (View){sums, padded_row(whole.n, whole.size), whole.size}, whole.m, whole.n);
}

static void run(Launch *launch) {
    Blocks blocks = divide(launch);
    bool pairs = launch->plan->matmul.pairs && values_suit_pairs(launch);
    if (launch->fault) return;
    run_tasks(launch, pairs ? multiply_in_pairs : multiply_singly, launch->plan->batch * blocks.down * blocks.across);
}

// The loops that read an operand of a half type as it is, if it is one.
static const Widening *widening_of(const Plan *plan, const Cast *cast) {
    const Widening *halves = plan->kernel->product.halves;
    return halves && cast->steps == 1 && is_half(cast->types[0]) ? &halves[cast->types[0] == BFLOAT16] : NULL;
}

// A dot product ends in a sum across a vector, which a long k makes up for.
static bool is_skinny(const Plan *plan) {
    const Operand *a = &plan->operands[1], *b = &plan->operands[2];
    int64_t fewer = min(a->size[0], b->size[1]);
    bool along_k = a->stride[1] == ITEMSIZE[a->dtype] && b->stride[0] == ITEMSIZE[b->dtype];
    // Rows that nearly fill a panel are better made one, unless the other factor must be widened for that.
    int64_t most = !a->cast.steps && !b->cast.steps ? min(plan->kernel->product.width * 3 / 4, FEW)
                   : widening_of(plan, &a->cast) && widening_of(plan, &b->cast) ? FEW
                                                                                : 0;
    return fewer <= SKINNY || (along_k && fewer <= most && a->size[1] >= STREAM_DEPTH * fewer);
}

// Whether a large b that lies along k, as a layer's weights do, is better read in place as the a of the transposed
// product. Then the smaller a and c are transposed in its stead.
static bool favours_transposes(const Plan *plan) {
    Problem whole = orient(plan, (char *[MAX_OPERANDS]){0});
    int64_t m = whole.m, lanes = CACHE_LINE / whole.size;
    double elements = (double)whole.k * whole.n;
    if (plan->matmul.subtracts || whole.b.view.row != cast_in_size(whole.b.cast)) return false;
    bool cached = elements * whole.size <= 4 * PACKED_BYTES;
    return 2.0 * m * (whole.n + whole.k) <= elements && (!cached || round_up(m, lanes) - m <= IDLE_LANES);
}

void plan_matmul(Plan *plan) {
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    const Product *product = &plan->kernel->product;
    const Operand *out = &plan->operands[0];
    plan->matmul.swapped = out->stride[0] < out->stride[1];
    bool skinny = is_skinny(plan), turned = !skinny && favours_transposes(plan);
    plan->matmul.swapped = skinny ? out->size[1] < out->size[0] : plan->matmul.swapped != turned;
    Problem whole = orient(plan, (char *[MAX_OPERANDS]){0});
    int64_t m = whole.m, n = whole.n, k = whole.k, size = whole.size;

    View b = whole.b.view;
    bool dots = plan->matmul.dots = skinny && k >= STREAM_DEPTH && (n <= SKINNY || b.row < b.col);
    if (plan_small_products(plan)) return;
    // Where a panel is only a line wide, the rows of an unpacked b advance slowly, and few can be followed at once.
    bool slender = product->width * size <= CACHE_LINE, huge = (double)k * n * size > HUGE_BYTES;
    int64_t most = whole.b.cast->steps ? product->height : slender && huge ? FEW / 2 : FEW;
    bool streams = !dots && m <= most && b.col == cast_in_size(whole.b.cast);
    plan->matmul.fetches = (double)plan->batch * (m + n) * k * size > 2 * second_cache_bytes();
    View a = whole.a.view;
    if (streams || (dots && b.row == cast_in_size(whole.b.cast)))
        plan->matmul.widening = widening_of(plan, whole.b.cast);
    plan->matmul.by_columns = product->column_strip && !plan->matmul.widening && !whole.a.cast->steps &&
                              a.row == size && a.col <= LONGEST_STRIDE && (n < WIDE || k * a.col <= SMALL_BYTES);
    plan->matmul.direct_b =
        plan->matmul.widening || (!whole.b.cast->steps && b.col == size && (streams || k * b.row <= SMALL_BYTES));
    plan->matmul.direct_c = !whole.c.cast->steps && (n == 1 || whole.c.view.col == size);
    plan->matmul.pairs = product->pairs && (dots ? plan->matmul.widening && m > SKINNY : !streams) &&
                         layout_suits_pairs(&plan->operands[1]) && layout_suits_pairs(&plan->operands[2]) &&
                         product->pairs->supported();
    if (plan->matmul.pairs) plan->shared_bytes = CACHE_LINE;
    bool uncached = streams && n >= DEPTH && k * n * size > PACKED_BYTES;
    int64_t deepest = dots ? DOT_DEPTH : uncached ? min(m, SKINNY) * STREAM_DEPTH : DEPTH;
    if (uncached && slender && (huge || m <= 2 * product->height)) deepest = STREAM_DEPTH;
    if (turned) deepest = clamp(PACKED_BYTES / size / round_up(n, product->width), DEPTH, DEEPEST);
    int64_t depth = plan->matmul.depth = min(k, round_up(ceil_div(k, ceil_div(k, deepest)), STREAM_DEPTH));
    // Only the width follows the cache, since it does not affect the order of any sum.
    int64_t packed =
        dots || turned ? PACKED_BYTES : clamp(second_cache_bytes() / 2, PACKED_BYTES / 2, MOST_PACKED_BYTES);
    int64_t widest = packed / size / (dots ? STREAM_DEPTH : max(depth, m <= product->height ? 32 : DEPTH / 2));
    int64_t width = plan->matmul.width = round_up(min(n, widest / product->width * product->width), product->width);
    int64_t height = plan->matmul.height = round_up(min(m, TALLEST), product->height);

    plan->matmul.a_bytes = min(m, GROUP) * padded_row(depth, size);
    plan->matmul.b_bytes = dots ? SKINNY * padded_row(depth, size) : round_up(depth * width * size, CACHE_LINE);
    plan->scratch_bytes = plan->matmul.a_bytes + plan->matmul.b_bytes;
    if (!plan->matmul.direct_c) plan->scratch_bytes += min(m, height) * padded_row(width, size);
    plan->cycles = plan->batch * ((double)(m + SKINNY) * n * k * size * plan->kernel->cost / 64 + 200);
    plan->run = run;
    if (plan->batch > 1 || plan->matmul.subtracts || n > width || max(m, n) > NARROW || k < 2 * SHORTEST_PART) return;
    plan->max_threads = plan->matmul.parts = min(k / SHORTEST_PART, MOST_PARTS);
    plan->shared_bytes = plan->matmul.parts * part_bytes(&whole);
    plan->matmul.direct_c = true;
    plan->run = run_parts;
}

// The most that a product of float64 without casts takes is for dots: FEW rows of a and of c, and SKINNY of b.
_Static_assert((FEW + SKINNY) * (DOT_DEPTH * 8 + CACHE_LINE) + FEW * (PACKED_BYTES / STREAM_DEPTH + CACHE_LINE) <=
                   PRODUCT_BYTES,
               "a product must fit a team's scratch");

void subtract_product(const Team *team, View c, View a, View b, int64_t m, int64_t n, int64_t k) {
    Launch *outer = team->launch;
    if (outer->fault) return;
    const Operand *like = &outer->plan->operands[0];
    Operand operands[] = {{like->dtype, .size = {m, n}, .stride = {c.row, c.col}, .cast = like->cast},
                          {like->dtype, .size = {m, k}, .stride = {a.row, a.col}, .cast = like->cast},
                          {like->dtype, .size = {k, n}, .stride = {b.row, b.col}, .cast = like->cast}};
    _Alignas(Plan) char room[sizeof(Plan) + 2 * sizeof(Dim)];
    Plan *plan = (Plan *)room;
    *plan =
        (Plan){&algebra_of(team)->product, outer->plan->loops, 3, 1, operands, .batch = 1, .matmul.subtracts = true};
    plan_matmul(plan);
    Launch launch = {plan,
                     {c.at, a.at, b.at},
                     .threads = clamp(plan->cycles / CYCLES_PER_THREAD, 1, team->threads),
                     .scratch = team->scratch};
    if (outer->plan->algebra.in_turn) launch.interrupted = outer->interrupted, launch.caller = outer->caller;
    run(&launch);
    if (launch.fault) outer->fault = launch.fault;
}
