/* Large zeroed blocks, and arenas over them. */
#pragma once

#include "base/common.h"

/* Zeroed and page-aligned. Pages cost nothing until they are touched. NULL when there is no room. */
void *ls_pages_new(int64_t bytes);
void ls_pages_free(void *pages, int64_t bytes);

/* Hands out 64-byte-aligned blocks and takes them all back at once. A zeroed struct is an empty arena. */
typedef struct ls_arena {
    struct ls_arena_chunk *chunks;
    struct ls_arena_block *spare;
    int64_t used, peak; /* bytes since the last reset, and their highest value ever */
} ls_arena;

void *ls_arena_take(ls_arena *arena, int64_t bytes);
void *ls_arena_zeroed(ls_arena *arena, int64_t bytes);
/* Offers a block to the next request of the same size, which then finds it in the cache. */
void ls_arena_give_back(ls_arena *arena, void *block, int64_t bytes);
/* Keeps the memory for the next round. */
void ls_arena_reset(ls_arena *arena);
void ls_arena_free(ls_arena *arena);
