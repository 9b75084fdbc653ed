// Compiles the steps of a fused_map. Each gets the very loop and conversions that a call of its own would.
#include "python/native.h"
#include "program.h"
#include <string.h>

enum { MAX_VALUES = MAX_OPERANDS + MAX_SCALARS + MAX_INSTRUCTIONS };

typedef struct {
    Plan *plan;
    Program *program;
    int count; // of the values so far
    int16_t registers[MAX_VALUES];
    DType types[MAX_VALUES];
} Compiler;

// The register of the result, or -1 if the program is full. Inputs that the loop lacks repeat its first.
static int emit(Compiler *compiler, MapLoop *loop, DType result, const int in[3], int spreads) {
    Program *program = compiler->program;
    if (program->length == MAX_INSTRUCTIONS || in[0] < 0 || in[1] < 0 || in[2] < 0) return -1;
    int out = FIRST_TEMPORARY + program->length;
    program->instructions[program->length++] = (Instruction){loop, out, {in[0], in[1], in[2]}, spreads};
    program->widest = max(program->widest, ITEMSIZE[result]);
    program->cost++;
    return out;
}

static int convert(Compiler *compiler, const Cast *cast, int reg) {
    for (int step = 0; step < cast->steps; step++)
        reg = emit(compiler, cast->loops[step], cast->types[step + 1], (int[]){reg, reg, reg}, 1);
    return reg;
}

// Lets the last instruction, which runs this kernel, be part of a chain.
static void offer_link(Compiler *compiler, const Kernel *kernel) {
#define LINK_TEXT(name, ...) #name,
    static const char *const names[] = {NULL, LINKS(LINK_TEXT)};
    DType dtype = kernel->types[0];
    for (size_t operation = 1; operation < sizeof names / sizeof *names; operation++)
        if (compiler->plan->loops[dtype]->chain && kernel->types[1] == dtype && !strcmp(kernel->name, names[operation]))
            compiler->program->instructions[compiler->program->length - 1].link =
                (Link){operation, dtype, 3 * operation};
}

// These return false to decline the call, or with an exception set.

static bool read_sources(const Compiler *compiler, PyObject *tuple, Plan *step, int sources[3]) {
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != step->count - 1) return refuse(step, "wrong inputs of a step");
    for (int k = 1; k < step->count; k++) {
        int64_t value;
        if (!parse_integer(PyTuple_GetItem(tuple, k - 1), &value)) return false;
        if (value < 0 || value >= compiler->count) return refuse(step, "a step takes a value that does not exist yet");
        sources[k - 1] = compiler->registers[value];
        step->operands[k] = (Operand){compiler->types[value], is_scalar(sources[k - 1])};
    }
    return true;
}

static bool compile_step(Compiler *compiler, PyObject *object) {
    DType dtype, computes_in;
    if (!PyTuple_Check(object) || PyTuple_Size(object) != 3) return refuse(compiler->plan, "expected a Step");
    if (!read_dtype(object, &dtype)) return false;
    const Kernel *kernel = read_kernel(object, dtype, &computes_in);
    if (!kernel || (kernel->driver != plan_map && kernel->driver != plan_copy)) return false;

    Operand operands[MAP_OPERANDS] = {{kernel->types[0] == computes_in ? dtype : kernel->types[0]}};
    Plan step = {kernel, compiler->plan->loops, .outputs = 1, .operands = operands};
    while (step.count < MAP_OPERANDS && kernel->cores[step.count]) step.count++;
    int in[3];
    if (!read_sources(compiler, PyTuple_GetItem(object, 2), &step, in) || !choose_casts(&step, dtype, computes_in))
        return false;
    kernel = step.kernel;
    int before = compiler->program->length, out;
    for (int k = 0; k < 3; k++) in[k] = k + 1 < step.count ? convert(compiler, &operands[k + 1].cast, in[k]) : in[0];
    if (kernel->driver == plan_copy && compiler->program->length > before) {
        out = in[0];
    } else {
        bool by_one = kernel->map_by_one && is_scalar(in[1]);
        out = emit(compiler, by_one ? kernel->map_by_one : kernel->map, kernel->types[0], in, by_one ? 1 : 3);
        if (out >= 0) offer_link(compiler, kernel);
    }
    compiler->program->cost += kernel->cost;
    compiler->types[compiler->count] = operands[0].dtype;
    return (compiler->registers[compiler->count++] = convert(compiler, &operands[0].cast, out)) >= 0;
}

// Makes the last instruction of a step write an output.
static bool bind_result(Compiler *compiler, int output, PyObject *number) {
    int64_t value;
    if (!parse_integer(number, &value)) return false;
    if (value < 0 || value >= compiler->count || compiler->registers[value] < FIRST_TEMPORARY ||
        compiler->types[value] != compiler->plan->operands[output].dtype)
        return refuse(compiler->plan, "a result must be a step of its own, and of the output's dtype");
    int reg = compiler->registers[value];
    compiler->registers[value] = output;
    Program *program = compiler->program;
    for (Instruction *each = program->instructions; each < program->instructions + program->length; each++) {
        if (each->out == reg) each->out = output;
        for (int k = 0; k < 3; k++)
            if (each->in[k] == reg) each->in[k] = output;
    }
    return true;
}

bool compile_program(Plan *plan, Program *program, PyObject *steps, PyObject *results) {
    if (!PyTuple_Check(steps) || !PyTuple_Check(results) || PyTuple_Size(results) != plan->outputs)
        return refuse(plan, "expected tuples of steps, and of a result for each output");
    Compiler compiler = {plan, program};
    for (int k = 0; k < plan->count + program->scalars; k++) {
        DType dtype = k < plan->count ? plan->operands[k].dtype : program->scalar_types[k - plan->count];
        if (is_complex(dtype)) return false;
        program->widest = max(program->widest, ITEMSIZE[dtype]);
        if (k < plan->count) plan->operands[k].cast = make_cast(plan->loops, dtype, dtype, dtype);
        if (k < plan->outputs) continue;
        compiler.types[compiler.count] = dtype;
        compiler.registers[compiler.count++] = k < plan->count ? k : FIRST_SCALAR + k - plan->count;
    }
    if (PyTuple_Size(steps) > MAX_INSTRUCTIONS) return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(steps); i++)
        if (!compile_step(&compiler, PyTuple_GetItem(steps, i))) return false;
    for (int k = 0; k < plan->outputs; k++)
        if (!bind_result(&compiler, k, PyTuple_GetItem(results, k))) return false;
    join_links(program);
    allocate_registers(program);
    return true;
}
