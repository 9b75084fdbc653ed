// A cache of aligned blocks. The GIL guards it, which also keeps it whole across a fork.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t allocated, cached;
} MemoryUse;

// NULL if the system has no more, even with the cache emptied.
void *memory_acquire(int64_t bytes);
void memory_release(void *block, int64_t bytes);
void memory_empty_cache(void);
MemoryUse memory_use(void);
