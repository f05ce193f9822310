#include "op_suite.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cards.h"

enum { MOST_DEVICES = 32, GUARD_BYTES = 256, FILLER = 0xFF };

static ls_device devices[MOST_DEVICES], cards[MOST_DEVICES], naive;
static char labels[MOST_DEVICES][128];
static int device_count;

bool only_cards;
trace current;

static void add_table(const ls_kernels *kernels, const char *label)
{
    for (int threads = 1; threads <= 3; threads += 2) {
        snprintf(labels[device_count], sizeof *labels, "%s on %d threads", label, threads);
        assert_ok(ls_device_open(&devices[device_count++], kernels, threads, false));
    }
}

/* Tilings go by the count of multiprocessors, so a pretended count brings out the large ones on small shapes. */
static void add_card(ls_card card)
{
    const int counts[] = {card.multiprocessors, 1, 200};
    for (size_t i = 0; i < LS_COUNT(counts) && device_count < MOST_DEVICES; i++, device_count++) {
        card.multiprocessors = counts[i];
        snprintf(labels[device_count], sizeof *labels, "%s as %d multiprocessors", card.name, counts[i]);
        assert_ok(ls_card_open(&cards[device_count], &card));
        devices[device_count] = on_card(&cards[device_count]);
    }
}

int open_suite(void **state)
{
    assert_ok(ls_device_open(&naive, ls_kernels_at(0), 1, false));
    for (int i = 0; !only_cards && ls_kernels_at(i); i++)
        add_table(ls_kernels_at(i), ls_kernels_at(i)->name);
#ifdef HAS_EMULATED_AVX512
    extern const ls_kernels emulated_avx512_kernels;
    if (!only_cards && ls_kernels_at(1) && !ls_kernels_at(2))
        add_table(&emulated_avx512_kernels, "avx512 over SIMDe");
#endif
    ls_cards found;
    ls_find_cards(&found);
    for (int i = 0; i < found.count; i++)
        if (ls_card_check(&found.at[i], &(int64_t){0}) == LS_OK) {
            add_card(found.at[i]);
            break;
        }
    if (!device_count)
        fail_msg("there is no card to test: %s", found.count ? ls_error() : found.absence);
    for (int d = 0; d < device_count; d++)
        print_message("Table: %s\n", labels[d]);
    return 0;
}

int close_suite(void **state)
{
    while (device_count) {
        ls_device_close(&devices[--device_count]);
        ls_device_close(&cards[device_count]);
    }
    ls_device_close(&naive);
    return 0;
}

static void *take(int64_t bytes, int64_t guard, bool compared)
{
    assert_true(current.count < MOST_BUFFERS);
    const size_t size = (size_t)ls_max(bytes + 2 * guard, 1);
    unsigned char *data = (unsigned char *)memset(malloc(size), FILLER, size) + guard;
    current.buffers[current.count++] = (buffer){data, bytes, guard, compared};
    return data;
}

static float *draw_floats(float *out, int64_t count, float bound)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = draw_between(-bound, bound);
    return out;
}

float *input(int64_t count, float bound)
{
    return draw_floats(take(count * (int64_t)sizeof(float), 0, true), count, bound);
}

float *output(int64_t count, float bound)
{
    return draw_floats(observed(count * (int64_t)sizeof(float)), count, bound);
}

void *observed(int64_t bytes)
{
    return memset(take(bytes, GUARD_BYTES, true), 0, (size_t)bytes);
}

void *workspace(int64_t bytes)
{
    return take(bytes, GUARD_BYTES, false);
}

void *on_host(int64_t bytes)
{
    void *data = observed(bytes);
    current.buffers[current.count - 1].stays = true;
    return data;
}

static trace record(op_case *run, ls_device *device, shape s)
{
    current.count = 0;
    seed_draws((uint64_t)(s.rows + 1009 * s.cols + 1000003 * s.depth));
    run(device, s);
    return current;
}

static void release(const trace *t)
{
    for (int i = 0; i < t->count; i++)
        free(t->buffers[i].data - t->buffers[i].guard);
}

/* NULL if there is none. */
static const char *fault(const buffer *actual, const buffer *expected)
{
    for (int64_t i = 0; i < actual->guard; i++)
        if (actual->data[-1 - i] != FILLER || actual->data[actual->bytes + i] != FILLER)
            return "was overrun";
    const bool differs = actual->compared && memcmp(actual->data, expected->data, (size_t)actual->bytes) != 0;
    return differs ? "differs from the definition" : NULL;
}

void expect_definition(op_case *run, shape s)
{
    const trace expected = record(run, &(ls_device){&definitions, naive.team, naive.scratch}, s);
    for (int d = 0; d < device_count; d++) {
        const trace actual = record(run, &devices[d], s);
        for (int i = 0; i < actual.count; i++) {
            const char *found = fault(&actual.buffers[i], &expected.buffers[i]);
            if (found)
                fail_msg("%s, rows %ld, cols %ld, depth %ld, variant %d: buffer %d %s", labels[d], s.rows, s.cols,
                         s.depth, s.variant, i, found);
        }
        release(&actual);
    }
    release(&expected);
}
