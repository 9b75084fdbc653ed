// Fresh pages cost more than the arithmetic that fills them, so freed blocks are kept for reuse.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel.h"
#include "runtime/memory.h"

enum {
    STEP_BITS = 3, // eight sizes to each doubling
    CLASSES = 64 << STEP_BITS,
    HUGE_PAGE = 2 << 20,
    SLACK = 256 << 20,
};

static const int64_t LARGEST = INT64_C(1) << 60;

// A cached block is on two lists, each with the newest first: that of all blocks, and that of its size.
enum { BY_AGE, BY_SIZE };

typedef struct Block {
    struct Block *newer[2], *older[2];
    int64_t bytes;
} Block;

typedef struct {
    Block *newest, *oldest;
} List;

static List all, by_size[CLASSES];
static MemoryUse use;
static int64_t peak;

// Rounds a size up to that of its class, and returns the class's list.
static inline List *classify(int64_t *bytes) {
    int64_t last = (max(*bytes, 1) - 1) / CACHE_LINE;
    int shift = max(63 - __builtin_clzll(last | 1) - STEP_BITS, 0);
    *bytes = ((last >> shift) + 1) * CACHE_LINE << shift;
    return &by_size[(shift << STEP_BITS) + (last >> shift)];
}

static inline void push(List *list, int order, Block *block) {
    block->newer[order] = NULL;
    block->older[order] = list->newest;
    *(list->newest ? &list->newest->newer[order] : &list->oldest) = block;
    list->newest = block;
}

static inline void detach(List *list, int order, const Block *block) {
    Block *newer = block->newer[order], *older = block->older[order];
    *(newer ? &newer->older[order] : &list->newest) = older;
    *(older ? &older->newer[order] : &list->oldest) = newer;
}

static inline void uncache(List *peers, const Block *block) {
    detach(&all, BY_AGE, block);
    detach(peers, BY_SIZE, block);
    use.cached -= block->bytes;
}

static void *system_acquire(int64_t bytes) {
    if (bytes < HUGE_PAGE) return aligned_alloc(CACHE_LINE, bytes);
    char *mapped = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    int64_t head = -(uintptr_t)mapped % HUGE_PAGE;
    if (head) munmap(mapped, head);
    munmap(mapped + head + bytes, HUGE_PAGE - head);
#ifdef MADV_HUGEPAGE
    madvise(mapped + head, bytes, MADV_HUGEPAGE);
#endif
    return mapped + head;
}

static void shrink_cache(int64_t limit) {
    while (all.oldest && use.cached > limit) {
        Block *block = all.oldest;
        uncache(classify(&block->bytes), block);
        if (block->bytes < HUGE_PAGE)
            free(block);
        else
            munmap(block, block->bytes);
    }
}

static int64_t cache_limit(void) {
    static int64_t limit;
    if (!limit) limit = max((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8, SLACK);
    return limit;
}

static void *acquire_fresh(int64_t bytes) {
    // Sizes that have gone out of use make room, so the cache adds little to the program's own peak.
    int64_t needed = use.allocated + bytes;
    shrink_cache(max(peak, needed) + min(max(peak, needed), SLACK) - needed);
    void *block = system_acquire(bytes);
    if (block) return block;
    shrink_cache(0);
    return system_acquire(bytes);
}

void *memory_acquire(int64_t bytes) {
    if (bytes > LARGEST) return NULL;
    int64_t rounded = bytes;
    List *peers = classify(&rounded);
    void *block = peers->newest;
#ifdef SANITIZE // exact sizes and no reuse, so that AddressSanitizer sees every overrun
    if (posix_memalign(&block, CACHE_LINE, bytes)) return NULL;
    (void)acquire_fresh;
#else
    if (block)
        uncache(peers, block);
    else if (!(block = acquire_fresh(rounded)))
        return NULL;
#endif
    use.allocated += rounded;
    peak = max(peak, use.allocated);
    return block;
}

void memory_release(void *address, int64_t bytes) {
    List *peers = classify(&bytes);
    use.allocated -= bytes;
#ifdef SANITIZE
    free(address);
    return;
#endif
    Block *block = address;
    block->bytes = bytes;
    push(&all, BY_AGE, block);
    push(peers, BY_SIZE, block);
    use.cached += bytes;
    if (use.cached > cache_limit()) shrink_cache(cache_limit());
}

void memory_empty_cache(void) {
    shrink_cache(0);
    peak = use.allocated;
}

MemoryUse memory_use(void) { return use; }
