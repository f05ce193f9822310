/* Arenas. */
#include <string.h>

#include "base/memory.h"
#include "support.h"

/* Enough for several chunks. */
static const int64_t sizes[] = {1, 0, 63, 64, 65, 200000, 4096, 300000, 7, LS_MIB};

typedef struct layout {
    char *blocks[LS_COUNT(sizes)];
} layout;

/* Checks that the blocks are aligned and zeroed and do not overlap, and leaves them dirty. */
static layout take_all(ls_arena *arena)
{
    layout r;
    for (size_t i = 0; i < LS_COUNT(sizes); i++) {
        r.blocks[i] = ls_arena_zeroed(arena, sizes[i]);
        assert_non_null(r.blocks[i]);
        assert_int_equal((uintptr_t)r.blocks[i] % 64, 0);
        for (int64_t b = 0; b < sizes[i]; b++)
            r.blocks[i][b] = (char)(r.blocks[i][b] ? 0 : i + 1);
    }
    for (size_t i = 0; i < LS_COUNT(sizes); i++)
        for (int64_t b = 0; b < sizes[i]; b++)
            assert_int_equal(r.blocks[i][b], i + 1);
    return r;
}

static void after_the_first_round_the_memory_is_reused(void **state)
{
    ls_arena arena = {0};
    take_all(&arena);
    const int64_t used = arena.used;
    ls_arena_reset(&arena);
    assert_int_equal(arena.used, 0);
    assert_int_equal(arena.peak, used);

    const layout second = take_all(&arena);
    ls_arena_reset(&arena);
    assert_non_null(arena.chunks);
    const layout third = take_all(&arena);
    assert_memory_equal(&second, &third, sizeof third);
    assert_int_equal(arena.peak, used);
    ls_arena_free(&arena);
}

static void a_returned_block_serves_one_request_of_its_size(void **state)
{
    ls_arena arena = {0};
    void *block = ls_arena_take(&arena, 100);
    ls_arena_give_back(&arena, block, 100);
    assert_ptr_not_equal(ls_arena_take(&arena, 101), block);
    assert_ptr_equal(ls_arena_take(&arena, 100), block);
    assert_ptr_not_equal(ls_arena_take(&arena, 100), block);
    ls_arena_free(&arena);
}

static void a_reset_forgets_returned_blocks(void **state)
{
    ls_arena arena = {0};
    ls_arena_give_back(&arena, ls_arena_take(&arena, 100), 100);
    ls_arena_reset(&arena);
    const void *first = ls_arena_take(&arena, 100);
    assert_ptr_not_equal(ls_arena_take(&arena, 100), first);
    ls_arena_free(&arena);
}

/* What follows the pin takes further chunks, which each reset gives back. */
static void a_reset_spares_what_is_pinned(void **state)
{
    ls_arena arena = {0};
    char *kept = memset(ls_arena_take(&arena, 100), 'k', 100);
    const int64_t used = arena.used;
    ls_arena_pin(&arena);
    for (int round = 0; round < 2; round++) {
        take_all(&arena);
        ls_arena_give_back(&arena, ls_arena_take(&arena, 63), 63);
        ls_arena_reset(&arena);
        assert_int_equal(arena.used, used);
        assert_int_equal(arena.spare_count, 0);
        assert_true(kept[0] == 'k' && kept[99] == 'k');
    }
    ls_arena_unpin(&arena);
    ls_arena_reset(&arena);
    assert_ptr_equal(ls_arena_take(&arena, 100), kept);
    ls_arena_free(&arena);
}

static void an_impossible_request_gives_null_and_does_no_harm(void **state)
{
    ls_arena arena = {0};
    assert_null(ls_arena_zeroed(&arena, (int64_t)1 << 60));
    take_all(&arena);
    ls_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_the_first_round_the_memory_is_reused),
        cmocka_unit_test(a_returned_block_serves_one_request_of_its_size),
        cmocka_unit_test(a_reset_forgets_returned_blocks),
        cmocka_unit_test(a_reset_spares_what_is_pinned),
        cmocka_unit_test(an_impossible_request_gives_null_and_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
