#include "engine/pass.h"

#include "engine/dealing.h"

/* A worker much slower than a micro-batch's owner would finish it later than the owner. */
#define FIT_TO_HELP 0.7

typedef struct shift {
    ls_engine *engine;
    const ls_pass *pass;
    int workers; /* up to the last that has a grain */
    double start;
} shift;

ls_range ls_pass_first_items(ls_engine *engine, const ls_pass *pass)
{
    return ls_deal(engine, pass) ? ls_dealt_items(engine->workers, pass, 0) : (ls_range){0};
}

static void run_micro_batch(const shift *s, ls_worker *worker, ls_range items)
{
    ls_engine *engine = s->engine;
    const ls_batch *batch = s->pass->batch;
    if (ls_engine_stop_signal(engine) || worker->tape.error.status != LS_OK)
        return;
    const double start = ls_now();
    const bool opens_step = engine->spec.card && batch->step && !(s->pass->kept && s->pass->repeat) &&
                            s->pass->stage == engine->spec.model->phases[batch->phase].first &&
                            items.begin == ls_dealt_items(worker, s->pass, 0).begin;
    const ls_prefetch *ahead = &engine->prefetches[batch->step % 2];
    const bool fetched = opens_step && ahead->step == batch->step && ahead->tape.items.begin == items.begin &&
                         ahead->tape.items.end == items.end;
    worker->tape.prefetched = fetched ? &ahead->tape.inputs : NULL;
    ls_tape_run(&worker->tape, s->pass, items);
    if (opens_step)
        engine->first_inputs[batch->phase] = worker->tape.inputs;
    worker->finish = ls_now();
    worker->busy_seconds += worker->finish - start;
}

/* A worker does its own micro-batches, and then those that the others have not begun. But what is kept goes on its
 * owner's tape, whichever thread runs it, since the memory was reckoned so. */
static void work(void *context, int64_t first, int thread)
{
    const shift *s = context;
    const ls_member *members = s->engine->worker_shares.members;
    const bool keeps = s->pass->kept && !s->pass->repeat;
    ls_worker *worker = &s->engine->workers[keeps ? first : thread];
    for (int turn = 0; turn < (keeps ? 1 : s->workers); turn++) {
        const int64_t number = (first + turn) % s->workers;
        ls_worker *owner = &s->engine->workers[number];
        if (turn && members[thread].weight < FIT_TO_HELP * members[number].weight)
            continue;
        for (int64_t next; atomic_load(&owner->taken) < owner->micro_batches &&
                           (next = atomic_fetch_add(&owner->taken, 1)) < owner->micro_batches;)
            run_micro_batch(s, worker, ls_dealt_items(owner, s->pass, next));
    }
}

static void clock_workers(const shift *s)
{
    ls_engine *engine = s->engine;
    ls_shares *shares = &engine->worker_shares;
    for (int w = 0; w < s->workers; w++) {
        ls_worker *worker = &engine->workers[w];
        if (worker->busy_seconds > 0)
            ls_shares_note(shares, w, (double)worker->tape.work, worker->finish - s->start);
        engine->clocks.work += (double)worker->tape.work;
        engine->clocks.busy += worker->busy_seconds / shares->count;
        engine->clocks.data += worker->tape.data_seconds / shares->count;
        worker->effort.data += worker->tape.data_seconds;
        worker->effort.compute += worker->busy_seconds - worker->tape.data_seconds;
        worker->effort.work += (double)worker->tape.work;
        worker->tape.work = 0;
        worker->busy_seconds = worker->tape.data_seconds = 0;
    }
    /* Workers that take turns on a core have no speeds of their own. */
    if (engine->placement.spin && ls_shares_review(shares, shares->bounds[shares->count]))
        ls_shares_adopt(shares);
}

void ls_pass_run(ls_engine *engine, const ls_pass *pass)
{
    ls_device *device = ls_engine_device(engine);
    shift s = {engine, pass, ls_deal(engine, pass), ls_now()};
    ls_lap(device, LS_IN_PASS);
    ls_team_run(engine->crew.team, s.workers, work, &s);
    ls_lap(device, LS_BETWEEN);
    clock_workers(&s);
}
