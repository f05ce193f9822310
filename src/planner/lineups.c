#include "planner/lineups.h"

enum { MOST_HALVINGS = 6 };

static int64_t times_halved(int64_t count)
{
    int64_t times = 0;
    while (count >> (times + 1) && times < MOST_HALVINGS)
        times++;
    return times;
}

ls_offer ls_job_offer(ls_job *job)
{
    const ls_placement *usual = &job->usual;
    ls_engine *engine = &job->engine;
    const int64_t held = ls_engine_micro_grains(engine, ls_first_sample_stage(job->model));
    enum { CARDS, WORKERS, THREADS, CORES, HALVINGS, FIXED, THREADS_FIXED, MICRO_BATCH_FIXED, WORDS };
    int64_t most[WORDS] = {
        [CARDS] = job->seats.workers,
        [WORKERS] = usual->workers,
        [THREADS] = usual->threads,
        [CORES] = job->limits.cpus,
        [HALVINGS] = times_halved(held),
        [FIXED] = ls_is_set(job->settings, "workers"),
        [THREADS_FIXED] = ls_is_set(job->settings, "threads"),
        [MICRO_BATCH_FIXED] = usual->micro_batch_given,
    };
    job->group->reduce(job->group, most, WORDS, LS_REDUCE_MAX);
    const int cores = (int)most[CORES], workers = (int)most[WORKERS];
    const int threads = (int)(most[THREADS_FIXED] ? most[THREADS] : ls_min(most[THREADS], ls_max(cores / workers, 1)));
    return (ls_offer){.start = most[CARDS] ? (ls_lineup){(int)most[CARDS], 1, 1} : (ls_lineup){0, workers, threads},
                      .processes = job->processes->size,
                      .cores = cores,
                      .grains = job->demand.grains,
                      .most_halvings = most[MICRO_BATCH_FIXED] ? 0 : (int)most[HALVINGS],
                      .fixed = most[FIXED],
                      .threads_fixed = most[THREADS_FIXED]};
}

ls_status ls_job_follow(ls_job *job, ls_lineup lineup)
{
    ls_placement placement =
        lineup.cards ? job->usual : ls_place_crew(job->usual, lineup, job->processes, job->limits, job->demand);
    placement.halvings = lineup.halvings;
    return ls_engine_rearrange(&job->engine, placement);
}

int64_t ls_job_micro_batch(ls_job *job)
{
    return ls_engine_micro_grains(&job->engine, ls_first_sample_stage(job->model)) * job->demand.grain;
}

void ls_job_rank_cards(const ls_job *job, ls_seats *seats)
{
    const ls_member *members = job->engine.rank_shares.members + job->group->rank;
    const int count = job->local_ranks <= seats->card_count ? job->local_ranks : 0;
    for (int i = 0; i < count; i++) {
        int place = 0;
        for (int j = 0; j < count; j++)
            place += members[j].rate > members[i].rate || (members[j].rate == members[i].rate && j < i);
        seats->cards[place] = job->seats.cards[i];
        seats->memory[place] = job->seats.memory[i];
    }
}
