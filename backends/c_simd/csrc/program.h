// What fused_map is compiled to: calls of the elementwise loops, on registers that each hold a tile.
#pragma once

#include "plan.h"

enum { MAX_SCALARS = 64, MAX_INSTRUCTIONS = 512 };

// Registers are numbered: the plan's operands, the scalars, and then those that hold what lies in between.
enum { FIRST_SCALAR = MAX_OPERANDS, FIRST_TEMPORARY = FIRST_SCALAR + MAX_SCALARS };
enum { MAX_REGISTERS = FIRST_TEMPORARY + MAX_INSTRUCTIONS };

typedef struct {
    MapLoop *loop;
    int16_t out, in[3];
} Instruction;

struct Program {
    int scalars, temporaries, length;
    int64_t widest; // the bytes of the largest element in a register
    int64_t cost;   // as a kernel's
    DType scalar_types[MAX_SCALARS];
    bool spread[MAX_SCALARS]; // whether some loop reads a whole tile of it
    Instruction instructions[];
};

static inline size_t program_bytes(int length) { return sizeof(Program) + length * sizeof(Instruction); }

// drivers/fused.c

// Gives the temporaries, each of which one instruction writes, as few registers as will do.
void allocate_registers(Program *program);
