// Runs of cheap steps in a fused_map. A step on its own spends most of its time on loads and stores, so here a block of
// elements stays in the registers from one step to the next. Each link gives the bits of its line in elementwise.def.
#include "program.h"

enum { CHAIN_VECTORS = 8, CHAIN_BYTES = CHAIN_VECTORS * VECTOR_BYTES };
_Static_assert((int)CHAIN_BYTES <= LONGEST_BLOCK, "scalars are spread over a block");

#define EACH_OF_BLOCK \
    UNROLL            \
    for (int v = 0; v < CHAIN_VECTORS; v++)
#define OPERAND(k, holds) \
    (k == holds ? block[v] : load(registers[step->in[k]] + (at & step->link.moves[k]) + v * VECTOR_BYTES))

// Each piece of code jumps straight to the next, which halves the branches that a `switch` would take.
#define HOLDING(holds, name, expression)                                         \
    name##_##holds : EACH_OF_BLOCK {                                             \
        Vec a = OPERAND(0, holds), b = OPERAND(1, holds), c = OPERAND(2, holds); \
        block[v] = ((void)b, (void)c, expression);                               \
    }                                                                            \
    if (step->link.stores) goto storing;                                         \
    step++;                                                                      \
    goto *code[step->link.form];
#define CODE_1(...) HOLDING(0, __VA_ARGS__)
#define CODE_2(...) CODE_1(__VA_ARGS__) HOLDING(1, __VA_ARGS__)
#define CODE_3(...) CODE_2(__VA_ARGS__) HOLDING(2, __VA_ARGS__)
#define CODE(name, inputs, expression) CODE_##inputs(name, expression)
#define LABELS_1(name) [LINK_##name * 3] = &&name##_0,
#define LABELS_2(name) LABELS_1(name) && name##_1,
#define LABELS_3(name) LABELS_2(name) && name##_2,
#define LABELS(name, inputs, expression) LABELS_##inputs(name)

static int64_t run_chain(const Instruction *first, char *const *registers, int64_t n) {
    static const void *const code[] = {LINKS(LABELS)};
    const Instruction *step = first, *last = first + first->link.length - 1;
    int64_t at = 0, end = n * SIZE / CHAIN_BYTES * CHAIN_BYTES;
    Vec block[CHAIN_VECTORS];
    if (!end) return 0;
loading:
    EACH_OF_BLOCK block[v] = OPERAND(0, -1);
    goto *code[step->link.form];

    LINKS(CODE)

storing:;
    char *to = registers[step->out] + at;
    EACH_OF_BLOCK store(to + v * VECTOR_BYTES, block[v]);
    if (step++ == last) step = first, at += CHAIN_BYTES;
    if (!step->link.loads) goto *code[step->link.form];
    if (at < end) goto loading;
    return end / SIZE;
}
