// Hands out scratch memory, or without `room` only counts the bytes.
#pragma once

#include "kernel.h"

typedef struct {
    char *room;
    int64_t bytes;
} Arena;

static inline void *reserve(Arena *arena, int64_t bytes) {
    char *at = arena->room ? arena->room + arena->bytes : NULL;
    arena->bytes += round_up(bytes, CACHE_LINE);
    return at;
}
