#include "base/memory.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64 };

struct ls_arena_chunk {
    struct ls_arena_chunk *next;
    int64_t size, used;
};

struct ls_arena_block {
    struct ls_arena_block *next;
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

/* The gap after each block lets the address sanitizer see an overrun, and staggers blocks over the cache's sets. */
static int64_t footprint(int64_t bytes)
{
    return ls_round_up(bytes, ALIGNMENT) + ALIGNMENT;
}

static void empty_chunk(struct ls_arena_chunk *chunk)
{
    chunk->used = ALIGNMENT;
    ASAN_POISON_MEMORY_REGION((char *)chunk + ALIGNMENT, (size_t)(chunk->size - ALIGNMENT));
}

static void *take_spare(ls_arena *arena, int64_t bytes)
{
    for (struct ls_arena_block **link = &arena->spare; *link; link = &(*link)->next) {
        struct ls_arena_block *block = *link;
        if (block->size == bytes) {
            *link = block->next;
            return block;
        }
    }
    return NULL;
}

void *ls_arena_take(ls_arena *arena, int64_t bytes)
{
    void *block = take_spare(arena, bytes);
    if (!block) {
        const int64_t needed = footprint(bytes);
        struct ls_arena_chunk *chunk = arena->chunks;
        if (!chunk || chunk->size - chunk->used < needed) {
            /* After a reset, the first chunk is large enough for the whole of the largest round so far. */
            const int64_t size = ALIGNMENT + ls_max(ls_max(needed, arena->peak), LS_MIB / 4);
            chunk = ls_pages_new(size);
            if (!chunk)
                return NULL;
            *chunk = (struct ls_arena_chunk){.next = arena->chunks, .size = size};
            empty_chunk(chunk);
            arena->chunks = chunk;
        }
        block = (char *)chunk + chunk->used;
        chunk->used += needed;
        arena->used += needed;
        arena->peak = ls_max(arena->peak, arena->used);
    }
    ASAN_UNPOISON_MEMORY_REGION(block, (size_t)bytes);
    return block;
}

void *ls_arena_zeroed(ls_arena *arena, int64_t bytes)
{
    void *block = ls_arena_take(arena, bytes);
    return block ? memset(block, 0, (size_t)bytes) : NULL;
}

void ls_arena_give_back(ls_arena *arena, void *block, int64_t bytes)
{
    struct ls_arena_block *spare = block;
    if (!spare || bytes < (int64_t)sizeof *spare)
        return;
    *spare = (struct ls_arena_block){.next = arena->spare, .size = bytes};
    arena->spare = spare;
    ASAN_POISON_MEMORY_REGION(spare + 1, (size_t)bytes - sizeof *spare);
}

void ls_arena_free(ls_arena *arena)
{
    while (arena->chunks) {
        struct ls_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        ls_pages_free(chunk, chunk->size);
    }
    *arena = (ls_arena){0};
}

void ls_arena_reset(ls_arena *arena)
{
    const int64_t peak = arena->peak;
    if (arena->chunks && arena->chunks->next)
        ls_arena_free(arena);
    else if (arena->chunks)
        empty_chunk(arena->chunks);
    *arena = (ls_arena){.chunks = arena->chunks, .peak = peak};
}
