/* `lockstep plan`: times real steps on each count of workers, and keeps nothing of them. */
#include "training/plan.h"

#include "lockstep/run.h"

#define SECONDS_FOR_A_PHASE 0.4

enum { EVERY_COUNT_UP_TO = 8 };

typedef struct planning {
    ls_trainer prepared;
    ls_forecast forecast;
    int cards; /* for this stint; 0 at first, for all */
    FILE *out;
} planning;

static int next_count(int count, int most)
{
    return count < EVERY_COUNT_UP_TO || count == most ? count + 1 : (int)ls_min(2 * count, most);
}

static void list_lineups(ls_forecast *f, ls_offer offer)
{
    const int most = ls_lineup_workers(offer.start);
    f->offer = offer;
    for (int count = 1; count <= most; count = next_count(count, most)) {
        const int fewest = offer.threads_fixed ? offer.start.threads : 1, all = offer.cores / count;
        f->rows[f->count++].lineup = offer.start.cards ? (ls_lineup){count, 1, 1} : (ls_lineup){0, count, fewest};
        if (!offer.start.cards && !offer.threads_fixed && all > 1)
            f->rows[f->count++].lineup = (ls_lineup){0, count, all};
    }
}

static ls_status take_step(ls_trainer *t, int64_t step, ls_timing *timing)
{
    ls_engine *engine = &t->job.engine;
    ls_engine_start_clocks(engine, ls_now());
    const ls_batch batch = ls_training_batch(&t->job.sampler, step);
    LS_TRY(ls_engine_gradient(engine, &batch, t->carried, step < t->epoch_steps ? &t->job.sampler : NULL,
                              &(ls_outcome){0}));
    LS_TRY(ls_agree(t->job.group, ls_optimiser_step(&t->optimiser, engine, &batch, &(double){0})));
    *timing = ls_time_step(engine);
    return ls_engine_rebalance(engine, t->job.demand.grains, t->carried, t->carried_samples, &(bool){false});
}

/* The phase's last step may be a short one, so it is left out. */
static ls_status time_phase(ls_trainer *t, int64_t first, int64_t steps, ls_forecast_row *row)
{
    ls_timing sum = {0}, one;
    for (int64_t done = 0; sum.seconds < SECONDS_FOR_A_PHASE; done++) {
        LS_TRY(take_step(t, first + done % ls_max(steps - 1, 1), &one));
        if (done >= (row->lineup.cards ? 2 : 1))
            sum = ls_timing_sum(sum, one);
    }
    row->epoch = ls_timing_sum(row->epoch, ls_timing_scaled(sum, (double)steps / sum.steps));
    return LS_OK;
}

static ls_status time_lineup(ls_trainer *t, ls_forecast_row *row)
{
    ls_job *job = &t->job;
    ls_engine *engine = &job->engine;
    LS_TRY(ls_job_follow(job, row->lineup));
    ls_say(job->settings, "Timing %ld worker%s x %d thread%s", engine->total_workers, ls_plural(engine->total_workers),
           row->lineup.threads, ls_plural(row->lineup.threads));
    for (int64_t phase = 0, first = 1; phase < job->model->training_phases; phase++) {
        const int64_t steps = ls_phase_steps(&job->sampler, (int)phase);
        if (steps)
            LS_TRY(time_phase(t, first, steps, row));
        first += steps;
    }
    const ls_tape *tape = &engine->workers[0].tape;
    row->workers = engine->total_workers;
    const ls_cut cut = ls_job_cut(job, t->carried_samples);
    const ls_range own = ls_engine_share(engine, cut.grains);
    int64_t most[] = {ls_ceil_div(own.end - own.begin, engine->placement.workers), ls_job_micro_batch(job) / cut.grain};
    job->group->reduce(job->group, most, LS_COUNT(most), LS_REDUCE_MAX);
    row->samples = ls_cut_at(cut, most[0]);
    row->micro_batch = ls_cut_at(cut, ls_min(most[0], most[1]));
    row->bytes = engine->spec.card ? job->demand.fixed_bytes + engine->reserved : tape->arena.peak + tape->memory.peak;
    return LS_OK;
}

static ls_status time_lineups(ls_trainer *t, ls_forecast *f, int cards)
{
    LS_TRY(ls_checkpoint_share(t));
    ls_engine_refresh(&t->job.engine);
    if (!cards)
        list_lineups(f, ls_job_offer(&t->job));
    if (!cards && !t->job.thread)
        ls_forecast_opening(f, t);
    for (ls_forecast_row *row = f->rows; row < f->rows + f->count; row++)
        if (row->lineup.cards == (cards ? cards : f->offer.start.cards))
            LS_TRY(time_lineup(t, row));
    return LS_OK;
}

static ls_status plan_as_rank(void *context, const ls_transport *group, int thread)
{
    planning *shared = context;
    ls_trainer t = shared->prepared;
    ls_forecast forecast = shared->forecast;
    t.start = thread ? NULL : json_incref(t.start);
    ls_status status = ls_trainer_start(&t, group, thread);
    if (status == LS_OK)
        status = time_lineups(&t, &forecast, shared->cards);
    if (status == LS_OK && !thread) {
        shared->forecast = forecast;
        ls_job_rank_cards(&t.job, &shared->prepared.job.seats);
    }
    ls_trainer_stop(&t);
    ls_trainer_close_files(&t);
    return status;
}

static ls_status plan(planning *p)
{
    ls_job *job = &p->prepared.job;
    const ls_forecast *f = &p->forecast;
    LS_TRY(ls_job_spread(job, ls_integer(job->settings, "workers"), plan_as_rank, p));
    for (int i = f->count - 2; i >= 0 && f->offer.start.cards; i--) {
        p->cards = f->rows[i].lineup.cards;
        LS_TRY(ls_job_spread_again(job, p->cards, plan_as_rank, p));
    }
    if (job->processes->rank)
        return LS_OK;
    return ls_switch(job->settings, "json") ? ls_forecast_json(f, p->out) : ls_forecast_print(f, p->out);
}

ls_status ls_plan(const ls_settings *settings, FILE *out)
{
    const ls_transport *processes;
    LS_TRY(ls_group_join(&processes));
    planning p = {.prepared.lock = -1, .out = out};
    ls_status status = ls_agree(processes, ls_trainer_prepare(&p.prepared, settings, processes));
    if (status == LS_OK)
        status = plan(&p);
    json_decref(p.prepared.start);
    ls_job_end(&p.prepared.job);
    return status;
}
