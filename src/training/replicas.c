/* Every rank runs the whole optimiser, so a difference between their replicas is a fault of the hardware. */
#include <stddef.h>
#include <unistd.h>

#include "training/trainer.h"

static ls_status name_odd_rank(const ls_trainer *t, int64_t step, uint64_t value, const char *what)
{
    const ls_transport *group = t->job.group;
    const ls_card *card = t->job.engine.spec.card;
    const int alike = ls_find_alike(group, value).count;
    int64_t most = alike;
    group->reduce(group, &most, 1, LS_REDUCE_MAX);
    if (2 * most <= group->size)
        return LS_FAIL(LS_FAILED,
                       "step %ld: the %d replicas differ in %s, and no majority says which is right. A device or its "
                       "memory is probably faulty",
                       step, group->size, what);
    char host[HOST_NAME_MAX + 1] = "", device[32] = "the CPU";
    gethostname(host, sizeof host - 1);
    if (card)
        snprintf(device, sizeof device, "cuda:%d", card->number);
    return ls_agree(group, alike == most ? LS_OK
                                         : LS_FAIL(LS_FAILED,
                                                   "step %ld: the replica on %s of %s differs from %ld others in %s. "
                                                   "That device or its memory is probably faulty",
                                                   step, device, host, most, what));
}

static ls_ballot ballot_for(uint64_t value)
{
    return (ls_ballot){(int64_t)value, (int64_t)~value};
}

ls_ballot ls_ballot_at(const ls_trainer *t, int64_t step)
{
    return ballot_for(t->fingerprints[step & 1]);
}

static bool is_unanimous(ls_ballot ballot)
{
    return ballot.value == ~ballot.complement;
}

/* Digests are made on the device, in the room that a step has for those of the weights. */
static ls_status digest_arrays(ls_trainer *t, const ls_mirror *state, int count, uint64_t *values)
{
    ls_engine *engine = &t->job.engine;
    ls_device *device = ls_engine_device(engine);
    const int room = t->job.model->weight_count;
    for (int first = 0; first < count; first += room) {
        const int end = (int)ls_min(first + room, count);
        LS_LAUNCH(device, clear, engine->digests, room * (int64_t)sizeof(ls_digest));
        for (int i = first; i < end; i++)
            if (state->memory[i] && ls_array_bytes(&state->arrays[i]))
                LS_LAUNCH(device, update,
                          &(ls_update){.weights = state->memory[i],
                                       .count = ls_array_bytes(&state->arrays[i]) / (int64_t)sizeof(float),
                                       .digest = &engine->digests[i - first]});
        ls_download(device, engine->host_digests, engine->digests, room * (int64_t)sizeof(ls_digest));
        LS_TRY(ls_wait(device));
        for (int i = first; i < end; i++) {
            const ls_array *array = &state->arrays[i];
            /* Only a keeper knows the log's length. */
            const size_t bytes = i ? (size_t)ls_array_bytes(array) : offsetof(ls_standing, counts.log_bytes);
            values[i] =
                state->memory[i] ? engine->host_digests[i - first].fingerprint : ls_fingerprint(array->data, bytes, 0);
        }
    }
    return LS_OK;
}

static ls_status compare_arrays(ls_trainer *t, int64_t step, ls_mirror *state)
{
    const ls_transport *group = t->job.group;
    int count = 0;
    ls_status status = ls_checkpoint_list(state, t, &count);
    uint64_t *values = ls_arena_take(&state->arena, count * (int64_t)sizeof *values);
    ls_ballot *ballots = ls_arena_take(&state->arena, count * (int64_t)sizeof *ballots);
    if (status == LS_OK)
        status = values && ballots ? digest_arrays(t, state, count, values) : LS_OUT_OF_MEMORY();
    LS_TRY(ls_link_await(&t->job.engine.link, status));
    for (int i = 0; values && ballots && i < count; i++)
        ballots[i] = ballot_for(values[i]);
    group->reduce(group, (int64_t *)ballots, 2 * count, LS_REDUCE_MAX);
    for (int i = 0; values && ballots && i < count; i++)
        if (!is_unanimous(ballots[i]))
            return name_odd_rank(t, step, values[i], state->arrays[i].name);
    return LS_OK;
}

/* A difference is put down to `step`. */
static ls_status compare_all(ls_trainer *t, int64_t step)
{
    ls_engine *engine = &t->job.engine;
    ls_engine_gather_carried(engine, t->carried, t->carried_samples);
    LS_TRY(ls_link_await(&engine->link, LS_OK));
    if (t->job.group->size == 1)
        return LS_OK;
    ls_mirror state;
    const ls_status status = compare_arrays(t, step, &state);
    ls_mirror_close(&state);
    return status;
}

ls_status ls_compare_replicas(ls_trainer *t)
{
    return compare_all(t, t->now.counts.step);
}

ls_status ls_check_fingerprints(ls_trainer *t, int64_t step, ls_ballot counted)
{
    if (is_unanimous(counted))
        return LS_OK;
    const uint64_t own = t->fingerprints[step & 1];
    LS_TRY(ls_agree(t->job.group, ls_log_step(t)));
    LS_TRY(compare_all(t, step));
    return name_odd_rank(t, step, own, "the weights' fingerprint");
}
