#include "base/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct ls_arena_chunk {
    struct ls_arena_chunk *next;
    char *memory;
    int64_t size, used;
};

struct ls_arena_block {
    void *memory;
    int64_t size;
};

void *ls_pages_new(int64_t bytes)
{
    const size_t size = (size_t)ls_max(bytes, 1);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (bytes >= 4 * LS_MIB)
        madvise(pages, size, MADV_HUGEPAGE); /* a hint: matrix rows a page apart otherwise miss the TLB */
    return pages;
}

void ls_pages_free(void *pages, int64_t bytes)
{
    if (!pages)
        return;
    ASAN_UNPOISON_MEMORY_REGION(pages, (size_t)bytes);
    munmap(pages, (size_t)ls_max(bytes, 1));
}

ls_status ls_no_room(const ls_heap *heap)
{
    return heap ? LS_FAIL(LS_FAILED, "%s is out of memory; wait for other jobs on it, or choose another --device",
                          heap->name)
                : LS_OUT_OF_MEMORY();
}

/* The gap after each block lets the address sanitizer see an overrun, and staggers blocks over the cache's sets. */
static int64_t footprint(const ls_arena *arena, int64_t bytes)
{
    const int64_t alignment = arena->heap ? 256 : 64;
    return ls_round_up(bytes, alignment) + alignment;
}

static void set_usable(const ls_arena *arena, void *memory, int64_t bytes, bool usable)
{
    if (!arena->heap && usable)
        ASAN_UNPOISON_MEMORY_REGION(memory, (size_t)bytes);
    if (!arena->heap && !usable)
        ASAN_POISON_MEMORY_REGION(memory, (size_t)bytes);
}

static bool add_chunk(ls_arena *arena, int64_t size)
{
    struct ls_arena_chunk *chunk = malloc(sizeof *chunk);
    char *memory = !chunk ? NULL : arena->heap ? arena->heap->take(arena->heap->context, size) : ls_pages_new(size);
    if (!memory) {
        free(chunk);
        return false;
    }
    *chunk = (struct ls_arena_chunk){arena->chunks, memory, size, 0};
    arena->chunks = chunk;
    set_usable(arena, memory, size, false);
    return true;
}

static bool make_room(ls_arena *arena, int64_t needed)
{
    if (arena->chunks && arena->chunks->size - arena->chunks->used >= needed)
        return true;
    /* After a reset, the first chunk holds the whole of the largest round so far. Only the host's pages are free until
     * they are touched, so only there do later chunks double. */
    const int64_t wanted = arena->heap && arena->chunks ? needed : ls_max(needed, arena->peak);
    return !arena->reserved && add_chunk(arena, ls_max(wanted, LS_MIB / 4));
}

static void *take_spare(ls_arena *arena, int64_t bytes)
{
    for (int i = arena->spare_count - 1; i >= 0; i--) {
        struct ls_arena_block *spare = &arena->spare[i];
        if (spare->size == bytes) {
            void *block = spare->memory;
            memmove(spare, spare + 1, (size_t)(--arena->spare_count - i) * sizeof *spare);
            return block;
        }
    }
    return NULL;
}

void *ls_arena_take(ls_arena *arena, int64_t bytes)
{
    void *block = take_spare(arena, bytes);
    if (!block) {
        const int64_t needed = footprint(arena, bytes);
        if (!make_room(arena, needed))
            return NULL;
        block = arena->chunks->memory + arena->chunks->used;
        arena->chunks->used += needed;
        arena->used += needed;
        arena->peak = ls_max(arena->peak, arena->used);
    }
    set_usable(arena, block, bytes, true);
    return block;
}

void *ls_arena_zeroed(ls_arena *arena, int64_t bytes)
{
    void *block = ls_arena_take(arena, bytes);
    return block ? memset(block, 0, (size_t)bytes) : NULL;
}

void ls_arena_give_back(ls_arena *arena, void *block, int64_t bytes)
{
    if (!block)
        return;
    if (arena->spare_count == arena->spare_room) {
        const int room = 2 * arena->spare_room + 16;
        struct ls_arena_block *spare = realloc(arena->spare, (size_t)room * sizeof *spare);
        if (!spare)
            return; /* the block then waits for the reset */
        arena->spare = spare;
        arena->spare_room = room;
    }
    arena->spare[arena->spare_count++] = (struct ls_arena_block){block, bytes};
    set_usable(arena, block, bytes, false);
}

static void free_chunks(ls_arena *arena, const struct ls_arena_chunk *first_kept)
{
    while (arena->chunks != first_kept) {
        struct ls_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        if (arena->heap)
            arena->heap->give_back(arena->heap->context, chunk->memory);
        else
            ls_pages_free(chunk->memory, chunk->size);
        free(chunk);
    }
}

void ls_arena_free(ls_arena *arena)
{
    free_chunks(arena, NULL);
    free(arena->spare);
    *arena = (ls_arena){.heap = arena->heap};
}

bool ls_arena_reserve(ls_arena *arena, int64_t bytes)
{
    ls_arena_free(arena);
    arena->reserved = true;
    return add_chunk(arena, bytes);
}

void ls_arena_pin(ls_arena *arena)
{
    arena->pin.chunk = arena->chunks;
    arena->pin.in_chunk = arena->chunks ? arena->chunks->used : 0;
    arena->pin.used = arena->used;
}

void ls_arena_unpin(ls_arena *arena)
{
    arena->pin.chunk = NULL;
}

static void return_to_pin(ls_arena *arena)
{
    struct ls_arena_chunk *chunk = arena->pin.chunk;
    if (arena->used == arena->pin.used) /* so the spare blocks are still good */
        return;
    free_chunks(arena, chunk);
    set_usable(arena, chunk->memory + arena->pin.in_chunk, chunk->used - arena->pin.in_chunk, false);
    chunk->used = arena->pin.in_chunk;
    arena->used = arena->pin.used;
    arena->spare_count = 0;
}

void ls_arena_reset(ls_arena *arena)
{
    if (arena->pin.chunk) {
        return_to_pin(arena);
        return;
    }
    const int64_t peak = arena->peak;
    if (arena->chunks && arena->chunks->next) {
        ls_arena_free(arena);
    } else if (arena->chunks) {
        arena->chunks->used = 0;
        set_usable(arena, arena->chunks->memory, arena->chunks->size, false);
    }
    arena->used = arena->spare_count = 0;
    arena->peak = peak;
}

void *ls_grow(void *array, int64_t *room, int64_t needed, size_t size)
{
    if (needed <= *room)
        return array;
    const int64_t wanted = needed + needed / 2 + 16;
    void *grown = realloc(array, (size_t)wanted * size);
    *room = grown ? wanted : *room;
    return grown;
}
