// Runs a grid. The threads of a block are coroutines, which take turns from one barrier to the next.

#undef _FORTIFY_SOURCE // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

enum { MAX_THREADS = 1024, STACK_BYTES = 1 << 16 };

struct {
    unsigned x;
} threadIdx, blockIdx;

static char stacks[MAX_THREADS][STACK_BYTES];
static jmp_buf scheduler, threads[MAX_THREADS];
static unsigned started, waiting;
static void (*kernel)(const void *);
static const void *arguments;

// Switching by ucontext would make a system call each time, so that only starts a coroutine.
static void yield(void) {
    if (!_setjmp(threads[threadIdx.x])) _longjmp(scheduler, 1);
}

static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(threads[thread], 1);
}

static void serve(void) {
    for (;;) {
        yield();
        kernel(arguments);
    }
}

static void start(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

void __syncthreads(void) {
    waiting++;
    yield();
}

// Every other launch runs backwards, so that a missing barrier shows whichever way the data flows.
// Returns 0 if only some threads of a block reached a barrier.
int run_grid(void (*function)(const void *), unsigned blocks, unsigned size, const void *bytes) {
    static int backwards;
    backwards = !backwards;
    kernel = function, arguments = bytes;
    while (started < size) start(started++);
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backwards ? blocks - 1 - block : block;
        do {
            waiting = 0;
            for (unsigned turn = 0; turn < size; turn++) resume(backwards ? size - 1 - turn : turn);
            if (waiting && waiting != size) return started = 0;
        } while (waiting);
    }
    return 1;
}
