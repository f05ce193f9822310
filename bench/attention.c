#include "attention.h"

#include <stdlib.h>

#include "backends/tiled.h"
#include "base/machine.h"
#include "ops/buckets.h"

enum { HEADS = 8, WIDTH = 64, BUCKETS = 32, DISTANCE = 128 };

const attention_shape attention_shapes[ATTENTION_SHAPES] = {
    {"self-attention", 512, 512, true},
    {"self-attention", 1024, 1024, true},
    {"cross-attention", 16, 512, false},
};

typedef struct workbench {
    ls_device *device;
    ls_arena host, memory;
} workbench;

static void *take(ls_arena *arena, int64_t bytes)
{
    void *block = ls_arena_take(arena, bytes);
    if (!block)
        abort();
    return block;
}

static void *uploaded(workbench *w, const void *values, int64_t bytes)
{
    void *copy = take(&w->memory, bytes);
    ls_upload(w->device, copy, values, bytes);
    return copy;
}

static float *random_floats(workbench *w, int64_t count, uint32_t site)
{
    float *values = take(&w->host, count * 4);
    ls_random_uniform(values, count, (ls_address){.site = site}, 1);
    return uploaded(w, values, count * 4);
}

static const int64_t *even_offsets(workbench *w, int64_t samples, int64_t length)
{
    int64_t *offsets = take(&w->host, (samples + 1) * 8);
    for (int64_t s = 0; s <= samples; s++)
        offsets[s] = s * length;
    return uploaded(w, offsets, (samples + 1) * 8);
}

static ls_tiled_args backward_args(workbench *w, attention_shape shape, int samples)
{
    const int64_t rows = (int64_t)samples * shape.queries, asked = rows * HEADS * WIDTH;
    const int64_t known = (int64_t)samples * shape.keys * HEADS * WIDTH;
    ls_tiled_args a = {.out = take(&w->memory, asked * 4),
                       .moments = take(&w->memory, rows * HEADS * 8),
                       .q = random_floats(w, asked, 0),
                       .k = random_floats(w, known, 1),
                       .v = random_floats(w, known, 2),
                       .dy = random_floats(w, asked, 3),
                       .dq = take(&w->memory, asked * 4),
                       .dk = take(&w->memory, known * 4),
                       .dv = take(&w->memory, known * 4),
                       .work = take(&w->memory, rows * HEADS * 4),
                       .queries = even_offsets(w, samples, shape.queries),
                       .keys = even_offsets(w, samples, shape.keys),
                       .samples = samples,
                       .rows = (int32_t)rows,
                       .query_spans = (int32_t)ls_ceil_div(shape.queries, LS_SPAN),
                       .key_spans = (int32_t)ls_ceil_div(shape.keys, LS_SPAN),
                       .heads = HEADS,
                       .width = WIDTH,
                       .bucket_count = BUCKETS,
                       .threshold = LS_DRAW_LEVELS / 10,
                       .scale = 1,
                       .keep = 1 / 0.9F};
    if (shape.biased) {
        const int64_t before = (int64_t)a.query_spans * LS_SPAN, count = before + (int64_t)a.key_spans * LS_SPAN;
        int32_t *buckets = take(&w->host, count * 4);
        ls_fill_buckets(buckets, (ls_buckets){BUCKETS, DISTANCE, false}, -before, count);
        a.buckets = (const int32_t *)uploaded(w, buckets, count * 4) + before;
        a.table = random_floats(w, (int64_t)BUCKETS * HEADS, 4);
        a.terms = take(&w->memory, ls_tiled_term_floats(&a) * 4);
    }
    return a;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double attention_gflops(ls_device *device, attention_shape shape, int samples, int rounds)
{
    workbench w = {device, .memory = {device->heap}};
    const ls_tiled_args backward = backward_args(&w, shape, samples);
    ls_tiled_args forward = backward;
    forward.dy = forward.terms = NULL;
    double *seconds = take(&w.host, (int64_t)rounds * 8);
    bool good = ls_wait(device) == LS_OK;
    for (int round = 0; round < rounds; round++) {
        const double start = ls_now();
        LS_LAUNCH(device, tiled_attention, &forward);
        LS_LAUNCH(device, tiled_attention, &backward);
        good &= ls_wait(device) == LS_OK;
        seconds[round] = ls_now() - start;
    }
    qsort(seconds, (size_t)rounds, sizeof *seconds, ascending);
    const double rate = 12e-9 * samples * HEADS * WIDTH * shape.queries * shape.keys / seconds[rounds / 2];
    ls_arena_free(&w.memory);
    ls_arena_free(&w.host);
    return good ? rate : 0;
}
