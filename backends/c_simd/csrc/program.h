// What fused_map is compiled to: calls of the elementwise loops, on registers that each hold a tile.
#pragma once

#include "plan.h"

enum { MAX_SCALARS = 64, MAX_INSTRUCTIONS = 512 };

// Registers are numbered: the plan's operands, the scalars, and then those that hold what lies in between.
enum { FIRST_SCALAR = MAX_OPERANDS, FIRST_TEMPORARY = FIRST_SCALAR + MAX_SCALARS };
enum { MAX_REGISTERS = FIRST_TEMPORARY + MAX_INSTRUCTIONS };

// The kernels of floats that loops/chains.h runs in the processor's registers: name, inputs, and expression in vectors.
#define LINKS(X)                                    \
    X(copy, 1, a)                                   \
    X(neg, 1, -a)                                   \
    X(abs, 1, magnitude(a))                         \
    X(sqrt, 1, root(a))                             \
    X(add, 2, a + b)                                \
    X(sub, 2, a - b)                                \
    X(mul, 2, a *b)                                 \
    X(div, 2, a / b)                                \
    X(maximum, 2, WHERE(b == b, greater(b, a), b))  \
    X(minimum, 2, WHERE(b == b, lesser(b, a), b))   \
    X(relu_backward, 2, WHERE(b <= 0, splat(0), a)) \
    X(muladd, 3, fused(a, b, c))                    \
    X(clamp, 3, clamp_of(a, b, c))                  \
    X(leak, 3, WHERE(b > 0, a, a * c))

#define LINK_NAME(name, ...) LINK_##name,
enum { NO_LINK, LINKS(LINK_NAME) };

enum { LONGEST_BLOCK = 512 }; // the bytes that a chain works on at a time, with the widest vectors

// An instruction's part in a chain.
typedef struct {
    int8_t operation, dtype;
    int8_t form;        // three times the operation, plus the input that is in the registers
    bool loads, stores; // whether that must be fetched first, and whether the result is needed in memory
    int8_t moves[3];    // -1 for an input that is a tile, and 0 for a scalar
    int16_t length;     // of the chain that starts here, if one does
} Link;

struct Instruction {
    MapLoop *loop;
    int16_t out, in[3];
    int8_t spreads; // so many of the first inputs must be whole tiles, even if they are scalars
    Link link;
};

static inline bool is_scalar(int reg) { return reg >= FIRST_SCALAR && reg < FIRST_TEMPORARY; }

// How much of a scalar's register is filled with it.
typedef enum { ONCE, BLOCK_WIDE, TILE_WIDE } Spread;

struct Program {
    int scalars, temporaries, length;
    int stages;     // chains, and instructions that are in none
    int64_t widest; // the bytes of the largest element in a register
    int64_t cost;   // as a kernel's
    DType scalar_types[MAX_SCALARS];
    uint8_t spread[MAX_SCALARS];
    Instruction instructions[];
};

static inline size_t program_bytes(int length) { return sizeof(Program) + length * sizeof(Instruction); }

// drivers/fused.c

// Gives the temporaries, each of which one instruction writes, as few registers as will do.
void allocate_registers(Program *program);

// Makes a chain of each run of instructions that can be links, and works out how far each scalar is spread.
void join_links(Program *program);
