/* Samples come onto the tape. */
#include "base/machine.h"
#include "ops/tape.h"

uint32_t ls_sample_random(const ls_sample *sample, uint32_t site, uint32_t element)
{
    const uint64_t key = sample->seed ^ (uint64_t)sample->view << 53; /* seeds are below 2^53 */
    const uint32_t full_site = ls_site(LS_FOR_SAMPLE, sample->split, site);
    return ls_random_word((ls_address){key, (uint32_t)sample->step, full_site, (uint32_t)sample->index}, element);
}

ls_tensor *ls_input(ls_tape *tape, ls_lengths lengths, int64_t cols,
                    void (*fill)(const void *self, const ls_sample *sample, float *rows))
{
    if (!LS_REQUIRE(tape, fill && cols > 0 && cols <= INT32_MAX, "ls_input needs a callback and a column or more"))
        return NULL;
    const double start = ls_now();
    ls_tensor *x = ls_tape_tensor(tape, ls_tape_rows(tape, lengths), cols, false);
    for (int64_t s = 0; x && s < x->rows->samples.count; s++) {
        const ls_sample sample = ls_tape_sample(tape, s);
        fill(tape->pass->self, &sample, x->value + x->rows->samples.offsets[s] * cols);
    }
    tape->data_seconds += ls_now() - start;
    return x;
}

ls_tensor *ls_ids(ls_tape *tape, ls_lengths lengths,
                  void (*fill)(const void *self, const ls_sample *sample, int32_t *ids))
{
    if (!LS_REQUIRE(tape, fill, "ls_ids needs a callback"))
        return NULL;
    const double start = ls_now();
    const ls_rows *rows = ls_tape_rows(tape, lengths);
    int32_t *ids = rows ? ls_tape_take(tape, rows->count, sizeof *ids) : NULL;
    ls_tensor *x = ids ? ls_tape_take(tape, 1, sizeof *x) : NULL;
    if (!x)
        return NULL;
    *x = (ls_tensor){.rows = rows, .cols = 1, .ids = ids};
    for (int64_t s = 0; s < rows->samples.count; s++) {
        const ls_sample sample = ls_tape_sample(tape, s);
        fill(tape->pass->self, &sample, ids + rows->samples.offsets[s]);
    }
    for (int64_t r = 0; r < rows->count; r++) {
        x->lowest_id = (int32_t)ls_min(x->lowest_id, ids[r]);
        x->highest_id = (int32_t)ls_max(x->highest_id, ids[r]);
    }
    tape->data_seconds += ls_now() - start;
    return x;
}
