// fused_map: a program of elementwise loops, run a tile at a time, so that what lies between them stays in the cache.
#include "program.h"

enum {
    REGISTER_BYTES = 20 << 10, // of all registers together, which leaves room in any first-level cache
    SHORTEST_TILE = 128,
    LONGEST_TILE = 1024,
    PREFETCHED_BYTES = 12 << 20 // operands of less are likely to be in the last cache, which keeps up by itself
};

static int last_read(const Program *program, int value) {
    for (int i = program->length - 1; i >= 0; i--)
        for (int k = 0; k < 3; k++)
            if (program->instructions[i].in[k] == value) return i;
    return -1;
}

// A result never takes the register of its own input, whose elements may have another size.
void allocate_registers(Program *program) {
    int16_t renamed[MAX_REGISTERS], busy_until[MAX_INSTRUCTIONS];
    for (int value = 0; value < FIRST_TEMPORARY; value++) renamed[value] = value;
    program->temporaries = 0;
    for (int i = 0; i < program->length; i++) {
        int value = program->instructions[i].out, free = 0;
        if (value < FIRST_TEMPORARY) continue;
        while (free < program->temporaries && busy_until[free] >= i) free++;
        program->temporaries = max(program->temporaries, free + 1);
        busy_until[free] = last_read(program, value);
        renamed[value] = FIRST_TEMPORARY + free;
    }
    for (Instruction *each = program->instructions; each < program->instructions + program->length; each++) {
        each->out = renamed[each->out];
        for (int k = 0; k < 3; k++) each->in[k] = renamed[each->in[k]];
    }
}

#define LINK_INPUTS(name, inputs, ...) inputs,
static const int INPUTS[] = {0, LINKS(LINK_INPUTS)};

static bool continues(const Instruction *step) {
    return step->link.operation && step[-1].link.operation && step->link.dtype == step[-1].link.dtype;
}

// Lets a link take the result of the one before it from the registers.
static void hold(const Program *program, Instruction *step) {
    int uses = 0;
    for (int k = INPUTS[step->link.operation] - 1; k >= 0; k--)
        if (step->in[k] == step[-1].out) step->link.form = 3 * step->link.operation + k, uses++;
    step->link.loads = !uses;
    bool is_spent = step[-1].out >= FIRST_TEMPORARY && last_read(program, step[-1].out) == step - program->instructions;
    step[-1].link.stores = !(uses == 1 && is_spent);
}

void join_links(Program *program) {
    Instruction *end = program->instructions + program->length;
    for (Instruction *first = program->instructions, *next; first < end; first = next) {
        first->link.loads = first->link.stores = true;
        for (next = first + 1; next < end && continues(next); next++) {
            next->link.stores = true;
            hold(program, next);
        }
        program->stages++;
        first->link.length = next - first > 1 ? next - first : 0;
        for (Instruction *step = first; step < next; step++)
            for (int k = 0; k < 3; k++) {
                if ((step->link.moves[k] = -!is_scalar(step->in[k]))) continue;
                uint8_t *spread = &program->spread[step->in[k] - FIRST_SCALAR];
                *spread = max(*spread, first->link.length ? BLOCK_WIDE : k < step->spreads ? TILE_WIDE : ONCE);
            }
    }
}

// Whether writing an output where it lies would destroy an input that is still to be read.
static bool clobbers(const Launch *launch, int output) {
    const Plan *plan = launch->plan;
    for (int k = plan->outputs; k < plan->count; k++)
        if (launch->data[k] == launch->data[output] && plan->fused.last_use[k] > plan->fused.last_use[output])
            return true;
    return false;
}

static bool is_updated(const Launch *launch, int output) {
    for (int k = launch->plan->outputs; k < launch->plan->count; k++)
        if (launch->data[k] == launch->data[output]) return true;
    return false;
}

// Points each register at its memory. Those of operands that are used where they lie change with each tile.
static void lay_out(const Launch *launch, char *scratch, char *registers[]) {
    const Plan *plan = launch->plan;
    const Program *program = plan->fused.program;
    int64_t pitch = plan->fused.pitch, count = plan->rows * plan->cols;
    for (int k = 0; k < plan->count; k++, scratch += pitch) registers[k] = scratch;
    for (int i = 0; i < program->temporaries; i++, scratch += pitch) registers[FIRST_TEMPORARY + i] = scratch;
    for (int i = 0; i < program->scalars; i++) {
        char *number = registers[FIRST_SCALAR + i] = (char *)&launch->numbers[i];
        if (program->spread[i] == ONCE) continue;
        DType dtype = program->scalar_types[i];
        int64_t copies = program->spread[i] == TILE_WIDE ? count : min(count, LONGEST_BLOCK / ITEMSIZE[dtype]);
        plan->loops[dtype]->move(dense(scratch, copies, ITEMSIZE[dtype]), (View){number}, 1, copies);
        registers[FIRST_SCALAR + i] = scratch;
        scratch += program->spread[i] == TILE_WIDE ? pitch : LONGEST_BLOCK;
    }
}

// Runs an instruction, or the chain that starts with it, and returns how many that makes.
static int run_steps(const Plan *plan, const Instruction *first, char *const *registers, int64_t n) {
    int count = max(first->link.length, 1);
    int64_t done = count > 1 ? plan->loops[first->link.dtype]->chain(first, registers, n) : 0;
    int64_t at = done * ITEMSIZE[first->link.dtype];
    for (const Instruction *step = first; done < n && step < first + count; step++) {
        char *in[3];
        for (int k = 0; k < 3; k++) in[k] = registers[step->in[k]] + (at & step->link.moves[k]);
        step->loop(registers[step->out] + at, in[0], in[1], in[2], n - done);
    }
    return count;
}

static void fused_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Program *program = plan->fused.program;
    char *registers[MAX_REGISTERS];
    lay_out(launch, scratch, registers);
    bool staged[MAX_OPERANDS], streamed[MAX_OPERANDS];
    struct {
        char *at;
        int64_t rows, cols;
    } held[MAX_OPERANDS] = {0}; // a broadcast input is staged once for as long as it repeats
    for (int k = 0; k < plan->count; k++) {
        bool output = k < plan->outputs, direct = plan->fused.direct[k];
        streamed[k] = output && direct && plan->batch * ITEMSIZE[plan->operands[k].dtype] >= STREAM_BYTES &&
                      !is_updated(launch, k);
        staged[k] = !direct || streamed[k] || (output && clobbers(launch, k));
    }

    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        int64_t rows = tile.rows, cols = tile.cols, n = rows * cols;
        for (int k = 0; k < plan->count; k++) {
            const Operand *operand = &plan->operands[k];
            int64_t size = ITEMSIZE[operand->dtype];
            if (!staged[k]) {
                registers[k] = tile.at[k];
            } else if (k >= plan->outputs &&
                       (held[k].at != tile.at[k] || held[k].rows != rows || held[k].cols != cols)) {
                int64_t needed = plan->fused.uniform[k] ? min(cols, LONGEST_BLOCK / size) : cols;
                transfer(&operand->cast, dense(registers[k], needed, size), tile_view(&tile, k), rows, needed);
                held[k].at = tile.at[k], held[k].rows = rows, held[k].cols = cols;
            }
        }
        // Memory would stand idle while the steps run, so each step first asks for its share of the next tile.
        int64_t share = plan->fused.prefetch && tile.remaining > 1 ? round_up(ceil_div(n, program->stages), 16) : 0;
        for (int64_t i = 0, asked = 0; i < program->length; asked += share) {
            for (int k = 0; share && asked < n && k < plan->count; k++) {
                int64_t size = ITEMSIZE[plan->operands[k].dtype];
                if (!staged[k]) prefetch(tile.at[k] + (n + asked) * size, min(share, n - asked) * size);
            }
            i += run_steps(plan, &program->instructions[i], registers, n);
        }
        for (int k = 0; k < plan->outputs; k++) {
            int64_t size = ITEMSIZE[plan->operands[k].dtype];
            if (streamed[k])
                plan->loops[UINT8]->stream(tile.at[k], registers[k], n * size);
            else if (staged[k])
                transfer(&plan->operands[k].cast, tile_view(&tile, k), dense(registers[k], cols, size), rows, cols);
        }
    }
    if (plan->batch * program->widest >= STREAM_BYTES) atomic_thread_fence(memory_order_seq_cst); // as in map.c
}

static void run(Launch *launch) { run_tasks(launch, fused_tiles, launch->plan->tiles); }

// Lets the chains read an input as they do a scalar, unless some other instruction reads it too.
static bool hold_still(Program *program, int input) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0, chained = 0; i < program->length; i++, chained -= chained > 0) {
            Instruction *step = &program->instructions[i];
            chained += step->link.length;
            for (int k = 0; k < 3; k++) {
                if (step->in[k] != input) continue;
                if (!chained) return false;
                if (pass) step->link.moves[k] = 0;
            }
        }
    return true;
}

void plan_fused(Plan *plan) {
    Program *program = (Program *)plan->fused.program;
    sort_dims(plan, 0);
    merge_dims(plan);
    bool transposes = pair_transposed_dims(plan);
    int64_t registers = plan->count + program->temporaries, bytes = 0;
    for (int i = 0; i < program->scalars; i++) registers += program->spread[i] == TILE_WIDE;
    int64_t area = clamp(REGISTER_BYTES / (registers * program->widest), SHORTEST_TILE, LONGEST_TILE);
    area -= area % SHORTEST_TILE;
    int64_t cols = min(plan->dims[0].size, transposes ? max(32, area / plan->dims[1].size) : area);
    set_tiles(plan, area / cols, cols);
    for (int k = 0; k < plan->count; k++) {
        int64_t size = ITEMSIZE[plan->operands[k].dtype];
        plan->fused.direct[k] = is_dense(batch_view(plan, NULL, k), plan->rows, plan->cols, size);
        plan->fused.uniform[k] =
            k >= plan->outputs && plan->rows == 1 && !plan->dims[0].stride[k] && hold_still(program, k);
        plan->fused.last_use[k] = last_read(program, k);
        bytes += size;
    }
    for (int i = 0; i < program->length; i++) {
        const Instruction *each = &program->instructions[i];
        if (each->out >= plan->outputs) continue;
        // A loop may write where it reads only if its elements keep their size.
        bool in_place = true;
        for (int k = 0; k < 3; k++)
            in_place &=
                each->in[k] >= plan->count || plan->operands[each->in[k]].dtype == plan->operands[each->out].dtype;
        plan->fused.last_use[each->out] = in_place ? i : i - 1;
    }
    plan->fused.prefetch = plan->batch * bytes > PREFETCHED_BYTES;
    plan->fused.pitch = padded_row(plan->rows * plan->cols, program->widest);
    plan->scratch_bytes = registers * plan->fused.pitch + program->scalars * LONGEST_BLOCK;
    plan->cycles = plan->batch * (program->cost / 8.0 + bytes / 32.0 + transposes);
    plan->run = run;
}
