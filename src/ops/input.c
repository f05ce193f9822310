/* Samples come onto the tape. */
#include <stdatomic.h>

#include "base/machine.h"
#include "ops/tape.h"

uint32_t ls_sample_random(const ls_sample *sample, uint32_t site, uint32_t element)
{
    const uint64_t key = sample->seed ^ (uint64_t)sample->view << 53; /* seeds are below 2^53 */
    const uint32_t full_site = ls_site(LS_FOR_SAMPLE, sample->split, site);
    return ls_random_word((ls_address){key, (uint32_t)sample->step, full_site, (uint32_t)sample->index}, element);
}

/* Four at a time, since a graph has an id for each edge. */
static void note_extremes(ls_tensor *x, int64_t count)
{
    typedef int32_t four __attribute__((vector_size(16), aligned(4)));
    four lowest = {0}, highest = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const four ids = *(const four *)(x->host_ids + i);
        lowest ^= (lowest ^ ids) & (ids < lowest);
        highest ^= (highest ^ ids) & (ids > highest);
    }
    for (int lane = 0; lane < 4; lane++) {
        const int32_t rest = i + lane < count ? x->host_ids[i + lane] : 0;
        x->lowest_id = (int32_t)ls_min(x->lowest_id, ls_min(lowest[lane], rest));
        x->highest_id = (int32_t)ls_max(x->highest_id, ls_max(highest[lane], rest));
    }
}

static _Thread_local bool fill_failed;

void ls_input_fail(void)
{
    fill_failed = true;
}

typedef struct filling {
    ls_tape *tape;
    const ls_request *request;
    const ls_groups *samples;
    float *host;
    atomic_bool failed;
} filling;

static void fill_samples(filling *f, int64_t begin, int64_t end)
{
    ls_cursor cursor = ls_tape_cursor(f->tape);
    fill_failed = false;
    for (int64_t s = begin; s < end && !fill_failed; s++)
        f->request->values(f->tape->pass->self, ls_cursor_at(&cursor, s),
                           f->host + f->samples->offsets[s] * f->request->cols);
    if (fill_failed && !atomic_exchange(&f->failed, true))
        ls_first_error_keep(&f->tape->error, LS_FAILED);
}

static void fill_later_sample(void *context, int64_t index, int thread)
{
    fill_samples(context, index + 1, index + 2);
}

/* If the first sample took long, as an image does, the others are shared among the device's threads. */
static bool fill_values(filling *f)
{
    const double slow_sample = 10e-6, slow_batch = 200e-6, start = ls_now();
    const int64_t count = f->samples->count;
    ls_team *team = f->tape->device->team;
    fill_samples(f, 0, ls_min(count, 1));
    const double seconds = ls_now() - start;
    if (f->failed)
        return false;
    if (team && count > 2 && seconds > slow_sample && seconds * (double)count > slow_batch)
        ls_team_run(team, count - 1, fill_later_sample, f);
    else
        fill_samples(f, 1, count);
    return !f->failed;
}

/* Floats and ids have one size. */
static ls_tensor *load(ls_tape *tape, const ls_request *request)
{
    const ls_rows *rows = ls_tape_rows(tape, request->lengths);
    const int64_t count = rows ? rows->count * request->cols : 0;
    void *values = ls_tape_memory(tape, count, sizeof(float));
    void *host = tape->device->runtime ? ls_tape_take(tape, count, sizeof(float)) : values;
    ls_tensor *x = ls_tape_take(tape, 1, sizeof *x);
    if (!rows || !x)
        return NULL;
    *x = (ls_tensor){rows, request->cols, .value = request->ids ? NULL : values, .ids = request->ids ? values : NULL,
                     .host_ids = host};
    ls_cursor cursor = ls_tape_cursor(tape);
    const void *self = tape->pass->self;
    const ls_groups samples = rows->samples;
    for (int64_t s = 0; request->ids && s < samples.count; s++)
        request->ids(self, ls_cursor_at(&cursor, s), (int32_t *)host + samples.offsets[s]);
    if (!request->ids && !fill_values(&(filling){tape, request, &samples, host}))
        return NULL;
    if (request->ids)
        note_extremes(x, count);
    ls_upload(tape->device, values, host, count * (int64_t)sizeof(float));
    tape->inputs.bytes += count * (int64_t)sizeof(float);
    return x;
}

static bool same_request(const ls_request *a, const ls_request *b)
{
    return a->lengths.each == b->lengths.each && a->lengths.of == b->lengths.of && a->cols == b->cols &&
           a->values == b->values && a->ids == b->ids;
}

ls_tensor *ls_tape_input(ls_tape *tape, ls_request request)
{
    if (!LS_REQUIRE_OUTSIDE_BLOCKS(tape, "an input"))
        return NULL;
    const double start = ls_now();
    const int number = tape->inputs.count;
    const ls_inputs *ahead = tape->prefetched;
    const bool ready = ahead && number < ahead->count && same_request(&ahead->requests[number], &request);
    ls_tensor *x = ready ? ahead->tensors[number] : load(tape, &request);
    if (ready) /* an earlier attempt's were on its own tape */
        x->sorted = (ls_id_lists){0};
    if (x && number < LS_MAX_PREFETCHED) {
        tape->inputs.requests[number] = request;
        tape->inputs.tensors[tape->inputs.count++] = x;
    }
    tape->data_seconds += ls_now() - start;
    return x;
}

ls_tensor *ls_input(ls_tape *tape, ls_lengths lengths, int64_t cols,
                    void (*fill)(const void *self, const ls_sample *sample, float *rows))
{
    const bool given =
        LS_REQUIRE(tape, fill && cols > 0 && cols <= INT32_MAX, "ls_input needs a callback and a column or more");
    return given ? ls_tape_input(tape, (ls_request){lengths, cols, .values = fill}) : NULL;
}

ls_tensor *ls_ids(ls_tape *tape, ls_lengths lengths,
                  void (*fill)(const void *self, const ls_sample *sample, int32_t *ids))
{
    const bool given = LS_REQUIRE(tape, fill, "ls_ids needs a callback");
    return given ? ls_tape_input(tape, (ls_request){lengths, 1, .ids = fill}) : NULL;
}
