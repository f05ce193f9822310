/* Large zeroed blocks, and arenas over them. */
#pragma once

#include "base/common.h"

/* Zeroed and page-aligned. Pages cost nothing until they are touched. NULL when there is no room. */
void *ls_pages_new(int64_t bytes);
void ls_pages_free(void *pages, int64_t bytes);

/* Gives the array, moved if need be, with room for `needed` things; or NULL, and it stays as it was. */
void *ls_grow(void *array, int64_t *room, int64_t needed, size_t size);

/* Memory that the host cannot touch. `take` zeroes it, and gives NULL when there is no room. */
typedef struct ls_heap {
    void *(*take)(void *context, int64_t bytes);
    void (*give_back)(void *context, void *block);
    void *context;
    const char *name;
} ls_heap;

/* The failure when a heap, or with NULL the host, has given no memory. */
ls_status ls_no_room(const ls_heap *heap);

/* Hands out aligned blocks and takes them all back at once. A zeroed struct is an empty arena in the host's memory. */
typedef struct ls_arena {
    const ls_heap *heap;
    struct ls_arena_chunk *chunks;
    struct ls_arena_block *spare;
    int spare_count, spare_room;
    bool reserved;
    int64_t used, peak; /* bytes since the last reset, and their highest value ever */
    struct {
        struct ls_arena_chunk *chunk;
        int64_t in_chunk, used;
    } pin;
} ls_arena;

void *ls_arena_take(ls_arena *arena, int64_t bytes);
/* Only in the host's memory. */
void *ls_arena_zeroed(ls_arena *arena, int64_t bytes);
/* Offers a block to the next request of the same size, which then finds it in the cache. */
void ls_arena_give_back(ls_arena *arena, void *block, int64_t bytes);
/* Empties the arena and gives it this much room, past which it will not grow. */
bool ls_arena_reserve(ls_arena *arena, int64_t bytes);
/* Keeps the memory for the next round. */
void ls_arena_reset(ls_arena *arena);
/* Until it is unpinned, a reset spares all that has been taken so far. */
void ls_arena_pin(ls_arena *arena);
void ls_arena_unpin(ls_arena *arena);
/* Leaves an empty arena over the same heap. */
void ls_arena_free(ls_arena *arena);
