// Attention and its gradients, in memory that is linear in the sequences.
//
// A block of queries meets the keys a tile at a time, under a running softmax. Scores are held transposed, with a row
// for each key. Then keys and values are always the left factor of a product, which is read where it lies, and only
// the block's own rows are packed. A query is summed over in an order that the shapes alone decide.
#include "plan.h"

enum { QUERY, KEY, VALUE, BIAS, KEEP, SCALE, GAIN, INPUTS }; // the last operands of both kernels
enum { OUT };
enum { QUERY_GRAD, KEY_GRAD, VALUE_GRAD, GRAD };
enum { CAUSAL, BIASED, DROPS };
enum { KEYS = 96, TILE_BYTES = KEYS * QUERY_BYTES }; // whole strips, which stay in the first-level cache

typedef struct {
    View view;
    const Cast *cast;
} Matrix;

// One element of the batch, and the scratch memory of the thread that has it.
typedef struct {
    const Plan *plan;
    const Attention *loops;
    const Product *product;
    char *const *at;
    int64_t size, queries, keys, features, value_features;
    double scale, gain; // room for one element each
    char *softmax, *bias, *keep, *weights, *slopes, *peaks;
    char *turned_query, *turned_grad, *sums; // with a row for each feature
    View staging, query, grad, key_grad, value_grad, few_sums;
} Head;

static int input(const Plan *plan, int which) { return plan->count - INPUTS + which; }
static bool is_backward(const Plan *plan) { return plan->outputs > 1; }
static int64_t block_length(const Head *head) { return QUERY_BYTES / head->size; }

// Lanes would go to waste on these, as in decoding.
static bool has_few_queries(const Head *head) {
    return head->queries <= head->product->height && !head->plan->attributes[DROPS] && !is_backward(head->plan);
}

static char *claim(char *scratch, int64_t *used, int64_t bytes) {
    *used += round_up(bytes, CACHE_LINE);
    return scratch ? scratch + *used - round_up(bytes, CACHE_LINE) : NULL;
}

static View claim_rows(char *scratch, int64_t *used, int64_t rows, int64_t cols, int64_t size) {
    int64_t pitch = round_up(cols * size, CACHE_LINE);
    return (View){claim(scratch, used, rows * pitch), pitch, size};
}

// Returns the bytes of scratch memory that it takes. To learn only that, pass NULL.
static int64_t set_up(Head *head, const Plan *plan, char *scratch) {
    const Operand *query = &plan->operands[input(plan, QUERY)], *value = &plan->operands[input(plan, VALUE)];
    int64_t size = ITEMSIZE[plan->kernel->types[0]], e = query->size[1], f = value->size[1], keys = value->size[0];
    *head =
        (Head){plan, plan->kernel->product.attention, &plan->kernel->product, NULL, size, query->size[0], keys, e, f};
    int64_t used = 0, tiles = is_backward(plan) ? ceil_div(keys, KEYS) : 1;
    head->staging = claim_rows(scratch, &used, KEYS, max(e, f), size);
    head->query = claim_rows(scratch, &used, min(head->queries, block_length(head)), e, size);
    if (has_few_queries(head)) {
        head->weights = claim_rows(scratch, &used, head->queries, keys, size).at;
        head->bias = claim(scratch, &used, keys * size);
        head->few_sums = claim_rows(scratch, &used, head->queries, f, size);
        return used;
    }
    head->softmax = claim(scratch, &used, SOFTMAX_BYTES);
    if (plan->attributes[BIASED]) head->bias = claim(scratch, &used, TILE_BYTES);
    if (plan->attributes[DROPS]) head->keep = claim(scratch, &used, TILE_BYTES);
    head->weights = claim(scratch, &used, tiles * TILE_BYTES);
    head->turned_query = claim(scratch, &used, e * QUERY_BYTES);
    head->sums = claim(scratch, &used, (is_backward(plan) ? e : f) * QUERY_BYTES);
    if (!is_backward(plan)) return used;
    head->slopes = claim(scratch, &used, tiles * TILE_BYTES);
    head->peaks = claim(scratch, &used, tiles * QUERY_BYTES);
    head->turned_grad = claim(scratch, &used, f * QUERY_BYTES);
    head->grad = claim_rows(scratch, &used, block_length(head), f, size);
    head->key_grad = claim_rows(scratch, &used, keys, e, size);
    head->value_grad = claim_rows(scratch, &used, keys, f, size);
    return used;
}

static Matrix operand_at(const Head *head, int k, int64_t row, int64_t col) {
    const Operand *operand = &head->plan->operands[k];
    return (Matrix){shifted((View){head->at[k], operand->stride[0], operand->stride[1]}, row, col), &operand->cast};
}

static Matrix input_at(const Head *head, int which, int64_t row, int64_t col) {
    return operand_at(head, input(head->plan, which), row, col);
}

static void visit(Head *head, char *const at[]) {
    head->at = at;
    Matrix scale = input_at(head, SCALE, 0, 0), gain = input_at(head, GAIN, 0, 0);
    transfer(scale.cast, dense(&head->scale, 1, head->size), scale.view, 1, 1);
    transfer(gain.cast, dense(&head->gain, 1, head->size), gain.view, 1, 1);
}

static void write_rows(Matrix to, View from, int64_t rows, int64_t cols) {
    transfer(to.cast, to.view, from, rows, cols);
}

static View lanes(const Head *head, void *at) { return (View){at, QUERY_BYTES, head->size}; }

// The transpose of a row for each query. Lanes without a query are zeroed, since leftovers could be slow denormals.
static void *turn(const Head *head, char *to, Matrix from, int64_t queries, int64_t cols) {
    if (queries * head->size % CACHE_LINE) memset(to, 0, cols * QUERY_BYTES);
    transfer(from.cast, lanes(head, to), transposed(from.view), cols, queries);
    return to;
}

// A copy that can be the right factor of a product.
static View pack(const Head *head, View to, Matrix from, int64_t rows, int64_t cols) {
    if (cols % head->product->grain) memset(to.at, 0, rows * to.row);
    transfer(from.cast, to, from.view, rows, cols);
    return to;
}

// Some keys or values. The view lasts until the next call.
static View read_rows(const Head *head, int which, int64_t first, int64_t rows) {
    Matrix from = input_at(head, which, first, 0);
    return staged(from.cast, head->staging, from.view, rows, which == KEY ? head->features : head->value_features);
}

// Either dimension of a may be the dense one.
static void multiply(const Head *head, View c, View a, View b, int64_t m, int64_t n, int64_t k, bool add) {
    const Product *product = head->product;
    Strip *strip = a.col == head->size ? product->strip : product->column_strip;
    for (int64_t i = 0; i < m; i += product->height)
        strip(shifted(c, i, 0), shifted(a, i, 0), b, product->width * head->size, min(product->height, m - i), n, k,
              add);
}

typedef struct {
    int64_t first, queries;
    int64_t lanes; // the queries, rounded up to whole vectors
    int64_t keys;  // how many any of them sees
} Block;

static Block block_at(const Head *head, int64_t first) {
    int64_t queries = min(block_length(head), head->queries - first);
    int64_t keys = head->plan->attributes[CAUSAL] ? min(head->keys, first + queries) : head->keys;
    return (Block){first, queries, round_up(queries, CACHE_LINE / head->size), keys};
}

// Backward keeps every tile of a block, and forward only the latest.
static Scores tile_at(Head *head, Block block, int64_t key) {
    Scores tile = {.weights = head->weights, .softmax = head->softmax, .scale = &head->scale, .gain = &head->gain};
    tile.keys = min(KEYS, block.keys - key), tile.queries = block.queries, tile.first = !key;
    tile.diagonal = head->plan->attributes[CAUSAL] ? block.first - key : KEYS;
    if (head->keep)
        tile.keep = turn(head, head->keep, input_at(head, KEEP, block.first, key), block.queries, tile.keys);
    if (is_backward(head->plan)) {
        tile.weights = head->weights + key * QUERY_BYTES, tile.slopes = head->slopes + key * QUERY_BYTES;
        tile.peaks = head->peaks + key / KEYS * QUERY_BYTES;
    } else {
        tile.sums = head->sums, tile.features = head->value_features;
    }
    return tile;
}

static Scores weighed_tile(Head *head, Block block, int64_t key) {
    Scores tile = tile_at(head, block, key);
    if (head->bias)
        tile.bias = turn(head, head->bias, input_at(head, BIAS, block.first, key), block.queries, tile.keys);
    multiply(head, lanes(head, tile.weights), read_rows(head, KEY, key, tile.keys), lanes(head, head->turned_query),
             tile.keys, block.lanes, head->features, false);
    if (tile.slopes)
        multiply(head, lanes(head, tile.slopes), read_rows(head, VALUE, key, tile.keys), lanes(head, head->turned_grad),
                 tile.keys, block.lanes, head->value_features, false);
    head->loops->weigh(&tile);
    return tile;
}

static void attend_block(Head *head, Block block) {
    View sums = lanes(head, head->sums);
    turn(head, head->turned_query, input_at(head, QUERY, block.first, 0), block.queries, head->features);
    for (int64_t key = 0; key < block.keys; key += KEYS) {
        Scores tile = weighed_tile(head, block, key);
        multiply(head, sums, transposed(read_rows(head, VALUE, key, tile.keys)), lanes(head, tile.weights),
                 head->value_features, block.lanes, tile.keys, key > 0);
        if (key + KEYS >= block.keys) head->loops->normalise(&tile);
    }
    write_rows(operand_at(head, OUT, block.first, 0), transposed(sums), block.queries, head->value_features);
}

// Here the lanes are keys, and each query has a whole row of scores.
static void attend_few(const Head *head) {
    int64_t queries = head->queries, keys = block_at(head, 0).keys, size = head->size, f = head->value_features;
    View weights = {head->weights, round_up(keys * size, CACHE_LINE), size};
    Matrix given = input_at(head, QUERY, 0, 0);
    View query = staged(given.cast, head->query, given.view, queries, head->features);
    for (int64_t key = 0, count; (count = min(KEYS, keys - key)) > 0; key += KEYS)
        head->product->dots(shifted(weights, 0, key), query, read_rows(head, KEY, key, count), queries, count,
                            head->features, false);
    for (int64_t i = 0; i < queries; i++) {
        int64_t seen = head->plan->attributes[CAUSAL] ? min(i + 1, keys) : keys;
        const void *bias = NULL;
        if (head->plan->attributes[BIASED]) {
            given = input_at(head, BIAS, i, 0);
            bias = staged(given.cast, dense(head->bias, seen, size), given.view, 1, seen).at;
        }
        head->loops->weigh_row(shifted(weights, i, 0).at, bias, &head->scale, seen);
        memset(shifted(weights, i, seen).at, 0, (keys - seen) * size);
    }
    for (int64_t key = 0, count; (count = min(KEYS, keys - key)) > 0; key += KEYS) {
        View rows = f % head->product->grain ? pack(head, head->staging, input_at(head, VALUE, key, 0), count, f)
                                             : read_rows(head, VALUE, key, count);
        multiply(head, head->few_sums, shifted(weights, 0, key), rows, queries, f, count, key > 0);
    }
    write_rows(operand_at(head, OUT, 0, 0), head->few_sums, queries, f);
}

// A task is a block of queries.
static void attend(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Head head;
    set_up(&head, launch->plan, scratch);
    int64_t length = block_length(&head), each = ceil_div(head.queries, length), start = first / each * each;
    Tile tile;
    for (seek_tile(&tile, launch, first / each, ceil_div(last, each)); tile.remaining;
         next_tile(&tile), start += each) {
        visit(&head, tile.at);
        for (int64_t index = max(first - start, 0); index < min(last - start, each); index++)
            has_few_queries(&head) ? attend_few(&head) : attend_block(&head, block_at(&head, index * length));
    }
}

// The softmax must be complete before any of its gradients is known, so the tiles are visited twice.
static void differentiate_block(Head *head, Block block) {
    int64_t e = head->features, f = head->value_features, queries = block.queries;
    Matrix query = input_at(head, QUERY, block.first, 0), grad = operand_at(head, GRAD, block.first, 0);
    turn(head, head->turned_query, query, queries, e), pack(head, head->query, query, queries, e);
    turn(head, head->turned_grad, grad, queries, f), pack(head, head->grad, grad, queries, f);
    for (int64_t key = 0; key < block.keys; key += KEYS) weighed_tile(head, block, key);
    View sums = lanes(head, head->sums);
    for (int64_t key = 0; key < block.keys; key += KEYS) {
        Scores tile = tile_at(head, block, key);
        head->loops->differentiate(&tile);
        View weights = lanes(head, tile.weights), slopes = lanes(head, tile.slopes);
        multiply(head, shifted(head->value_grad, key, 0), weights, head->grad, tile.keys, f, queries, true);
        multiply(head, shifted(head->key_grad, key, 0), slopes, head->query, tile.keys, e, queries, true);
        multiply(head, sums, transposed(read_rows(head, KEY, key, tile.keys)), slopes, e, block.lanes, tile.keys,
                 key > 0);
    }
    write_rows(operand_at(head, QUERY_GRAD, block.first, 0), transposed(sums), queries, e);
}

// A task is a whole head, since each of its blocks adds to the gradients of the same keys.
static void differentiate(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Head head;
    set_up(&head, launch->plan, scratch);
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        visit(&head, tile.at);
        memset(head.key_grad.at, 0, head.keys * head.key_grad.row);
        memset(head.value_grad.at, 0, head.keys * head.value_grad.row);
        for (int64_t query = 0; query < head.queries; query += block_length(&head))
            differentiate_block(&head, block_at(&head, query));
        write_rows(operand_at(&head, KEY_GRAD, 0, 0), head.key_grad, head.keys, head.features);
        write_rows(operand_at(&head, VALUE_GRAD, 0, 0), head.value_grad, head.keys, head.value_features);
    }
}

static void run(Launch *launch) {
    run_tasks(launch, is_backward(launch->plan) ? differentiate : attend, launch->plan->max_threads);
}

// Heads that share their keys and values, and have one query each, become the queries of one head.
static void join_groups(Plan *plan) {
    Dim *group = &plan->dims[0];
    bool single = plan->operands[OUT].size[0] == 1 && !plan->attributes[CAUSAL] && !is_backward(plan);
    if (!single || group->stride[input(plan, KEY)] || group->stride[input(plan, VALUE)] ||
        group->stride[input(plan, SCALE)] || group->stride[input(plan, GAIN)])
        return;
    for (int k = 0; k < input(plan, SCALE); k++)
        if (k != input(plan, KEY) && k != input(plan, VALUE))
            plan->operands[k].size[0] = group->size, plan->operands[k].stride[0] = group->stride[k];
    plan->batch /= group->size;
    *group = (Dim){.size = 1};
}

void plan_attention(Plan *plan) {
    // Only a broadcast operand is so long, and the size of its scratch memory could overflow.
    for (int k = 0; k < plan->count; k++)
        if (plan->operands[k].size[1] > INT64_C(1) << 40) return;
    merge_dims(plan);
    join_groups(plan);
    set_tiles(plan, 1, 1);
    Operand *keep = &plan->operands[input(plan, KEEP)];
    keep->cast = make_cast(plan->loops, keep->dtype, BOOL, plan->kernel->types[0]);
    Head head;
    plan->scratch_bytes = set_up(&head, plan, NULL);
    plan->max_threads = plan->batch * (is_backward(plan) ? 1 : ceil_div(head.queries, block_length(&head)));
    double scores = (head.queries + 4.0) * block_at(&head, head.queries - 1).keys;
    plan->cycles = plan->batch *
                   (scores * (head.features + head.value_features + 16) * head.size * plan->kernel->cost / 128 + 300);
    plan->run = run;
}
