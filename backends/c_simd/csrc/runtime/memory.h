// A cache of aligned blocks. Its callers hold the GIL.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t allocated, cached;
} MemoryUse;

// NULL if the system has no more, even with the cache emptied.
void *memory_acquire(int64_t bytes);
void memory_release(void *block, int64_t bytes);
void memory_empty_cache(void);
void memory_limit_cache(int64_t bytes);
MemoryUse memory_use(void);
