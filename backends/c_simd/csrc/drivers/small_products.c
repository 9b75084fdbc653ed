// Batches of small matrix products, as vmap makes them. What needs staging is staged for a whole tile of the batch at
// once. The tiniest are interleaved, so that each lane of a vector works on a product of its own.
#include "plan.h"

enum { TINY_BYTES = 400, MANY = 8, SMALL_BYTES = 16384, TILE_BYTES = 32768, DEEPEST_STRIP = 256 };

// Matrices that are `step` bytes apart.
typedef struct {
    View view;
    int64_t rows, cols, step;
} Stack;

enum { C, A, B, ADDEND };

// Which operand plays a part.
static int operand_of(const Plan *plan, int part) {
    return plan->matmul.swapped && (part == A || part == B) ? A + B - part : part;
}

// A part as the micro-kernel takes it, where it lies.
static Stack stack_of(const Plan *plan, char *const at[], int part) {
    int k = operand_of(plan, part), turn = plan->matmul.swapped != (part == B && plan->matmul.dots);
    const Operand *operand = &plan->operands[k];
    View view = {at[k], operand->stride[turn], operand->stride[!turn]};
    return (Stack){view, operand->size[turn], operand->size[!turn], plan->dims[0].stride[k]};
}

// The same in scratch memory.
static Stack staged_stack(const Plan *plan, Stack stack, int part, char *room) {
    int64_t size = ITEMSIZE[plan->kernel->types[0]], run = padded_row(plan->cols, size);
    if (plan->matmul.interleaved) {
        bool by_columns = stack.view.row < stack.view.col;
        View view = by_columns ? transposed(dense(room, stack.rows, run)) : dense(room, stack.cols, run);
        return (Stack){view, stack.rows, stack.cols, size};
    }
    int64_t grain = part == B && !plan->matmul.dots ? plan->kernel->product.grain : 1;
    View view = dense(room, round_up(stack.cols, grain), size);
    return (Stack){view, stack.rows, stack.cols, stack.rows * view.row};
}

static int64_t staged_bytes(const Plan *plan, Stack copy) {
    return plan->matmul.interleaved ? copy.rows * copy.cols * min(copy.view.row, copy.view.col)
                                    : plan->cols * copy.step;
}

static bool needs_staging(const Plan *plan, int part) {
    Stack stack = stack_of(plan, (char *[MAX_OPERANDS]){0}, part);
    if (plan->matmul.interleaved || plan->operands[operand_of(plan, part)].cast.steps) return true;
    if (part == A && plan->matmul.by_columns) return false;
    if (part == B && !plan->matmul.dots && stack.cols % plan->kernel->product.grain) return true;
    return stack.cols > 1 && stack.view.col != ITEMSIZE[plan->kernel->types[0]];
}

static void transfer_stack(const Plan *plan, int part, Stack to, Stack from, int64_t count) {
    Box boxes[2] = {{to.view.at, {count, to.rows, to.cols, 1, 1, 1}, {to.step, to.view.row, to.view.col}},
                    {from.view.at, {count, to.rows, to.cols, 1, 1, 1}, {from.step, from.view.row, from.view.col}}};
    transfer_box(&plan->operands[operand_of(plan, part)].cast, &boxes[0], &boxes[1]);
}

static void multiply_stacks(const Plan *plan, Stack c, Stack a, Stack b, int64_t count, bool add) {
    const Product *product = &plan->kernel->product;
    Strip *strip = plan->matmul.by_columns ? product->column_strip : product->strip;
    int64_t panel = product->width * ITEMSIZE[plan->kernel->types[0]];
    if (plan->matmul.interleaved) {
        product->interleaved(c.view, a.view, b.view, c.rows, c.cols, a.cols, count, add);
        return;
    }
    for (int64_t t = 0; t < count; t++) {
        View out = {c.view.at + t * c.step, c.view.row, c.view.col},
             left = {a.view.at + t * a.step, a.view.row, a.view.col},
             right = {b.view.at + t * b.step, b.view.row, b.view.col};
        if (plan->matmul.dots)
            product->dots(out, left, right, c.rows, c.cols, a.cols, add);
        else
            for (int64_t i = 0; i < c.rows; i += product->height)
                strip(shifted(out, i, 0), shifted(left, i, 0), right, panel, min(product->height, c.rows - i), c.cols,
                      a.cols, add);
    }
}

static void multiply_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    bool add = plan->count > ADDEND;
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        Stack stacks[ADDEND];
        char *room = scratch;
        for (int part = C; part <= B; part++) {
            Stack given = stacks[part] = stack_of(plan, tile.at, part);
            if (!needs_staging(plan, part)) continue;
            Stack *copy = &stacks[part];
            *copy = staged_stack(plan, given, part, room);
            room += staged_bytes(plan, *copy);
            if (part == C) continue;
            // Leftovers in the padding could be denormals, which are slow.
            bool interleaved = plan->matmul.interleaved, shared = !interleaved && !given.step;
            if (interleaved ? tile.cols * copy->step % CACHE_LINE : copy->view.row > copy->cols * copy->view.col)
                memset(copy->view.at, 0, room - copy->view.at);
            transfer_stack(plan, part, *copy, given, shared ? 1 : tile.cols);
            if (shared) copy->step = 0;
        }
        if (add) transfer_stack(plan, ADDEND, stacks[C], stack_of(plan, tile.at, ADDEND), tile.cols);
        multiply_stacks(plan, stacks[C], stacks[A], stacks[B], tile.cols, add);
        if (needs_staging(plan, C)) transfer_stack(plan, C, stack_of(plan, tile.at, C), stacks[C], tile.cols);
    }
}

static void run(Launch *launch) { run_tasks(launch, multiply_tiles, launch->plan->tiles); }

bool plan_small_products(Plan *plan) {
    const Operand *c = &plan->operands[C], *a = &plan->operands[A];
    int64_t m = c->size[0], n = c->size[1], k = a->size[1], size = ITEMSIZE[plan->kernel->types[0]];
    int64_t elements = m * k + k * n + m * n;
    if (plan->batch == 1 || elements > SMALL_BYTES / size || (!plan->matmul.dots && k > DEEPEST_STRIP)) return false;
    // A transposed c costs more than idle lanes do.
    if (!plan->matmul.dots)
        plan->matmul.swapped = n == 1 ? a->stride[0] == ITEMSIZE[a->dtype] : m > 1 && c->stride[0] < c->stride[1];
    char *const nowhere[MAX_OPERANDS] = {0};
    plan->matmul.by_columns = plan->kernel->product.column_strip && !plan->matmul.dots &&
                              !plan->operands[operand_of(plan, A)].cast.steps &&
                              stack_of(plan, nowhere, A).view.row == size;
    plan->matmul.interleaved = !plan->matmul.dots && elements * size <= TINY_BYTES && plan->dims[0].size >= MANY;
    set_tiles(plan, 1,
              plan->matmul.interleaved ? round_up(TILE_BYTES / 2 / (elements * size), CACHE_LINE / size)
                                       : TILE_BYTES / (elements * size));
    for (int part = C; part <= B; part++)
        if (needs_staging(plan, part))
            plan->scratch_bytes +=
                round_up(staged_bytes(plan, staged_stack(plan, stack_of(plan, nowhere, part), part, NULL)), CACHE_LINE);
    plan->max_threads = plan->tiles;
    plan->cycles = plan->batch * ((double)m * n * k * size * plan->kernel->cost / 64 + elements * size / 32 +
                                  20 * !plan->matmul.interleaved);
    plan->run = run;
    return true;
}
