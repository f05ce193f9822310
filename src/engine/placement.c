#include "engine/placement.h"

#include "base/settings.h"

/* Past the first, a larger micro-batch only spills out of the cache. The second keeps many workers small. */
#define WORKER_TAPE_BYTES (48 * LS_MIB)
#define ALL_TAPES_BYTES (96 * LS_MIB)

ls_limits ls_process_limits(const ls_settings *settings, const ls_transport *group)
{
    ls_limits limits = ls_machine_limits();
    /* Ranks that the launcher bound to cores have them already; the others all see the same ones. */
    const int64_t fair_share = limits.job_cpus / group->local_size;
    limits.cpus = (int)(ls_is_set(settings, "cores") ? ls_integer(settings, "cores")
                                                     : ls_max(1, ls_min(limits.cpus, fair_share)));
    limits.memory = ls_is_set(settings, "memory") ? ls_integer(settings, "memory")
                                                  : ls_min(limits.memory, limits.job_memory / group->local_size);
    return limits;
}

/* Sets what follows from the workers and threads. */
static void fit_crew(ls_placement *placement, const ls_transport *group, ls_limits limits, ls_demand demand)
{
    const int64_t room = limits.memory - demand.fixed_bytes - demand.data_bytes;
    const int64_t busy =
        ls_min(placement->workers, ls_ceil_div(ls_max(demand.grains, demand.other_grains), group->size));
    const int64_t preferred = ls_ceil_div(demand.preferred_samples, demand.grain) * demand.grain_bytes;
    /* Each micro-batch passes over all the weights and sums, so a large model wants a large one. */
    const int64_t one = ls_max(ls_max(WORKER_TAPE_BYTES, preferred), demand.fixed_bytes / 8);
    const int64_t all = ls_max(ls_max(ALL_TAPES_BYTES, 2 * preferred), demand.fixed_bytes / 4);
    /* Ragged samples can outgrow the grain that was measured, hence the margin. */
    const int64_t most = ls_min(one, room * 3 / 4 / busy);
    placement->spin =
        placement->workers * placement->threads <= ls_min(limits.cpus, limits.job_cpus); /* whatever --cores says */
    placement->worker_memory = room / busy;
    if (!placement->micro_batch_given)
        placement->micro_grains = ls_max(1, ls_min(most, all / busy) / demand.grain_bytes);
}

bool ls_offer_allows(const ls_offer *offer, ls_lineup lineup)
{
    const ls_lineup start = offer->start;
    if (offer->fixed || (offer->cards_fixed && lineup.cards != offer->cards_fixed))
        return false;
    return lineup.cards <= start.cards && lineup.workers >= 1 && lineup.workers <= start.workers &&
           lineup.threads >= 1 && (!offer->threads_fixed || lineup.threads == start.threads) &&
           lineup.workers * lineup.threads <= ls_max(offer->cores, ls_lineup_width(start)) && lineup.halvings >= 0 &&
           lineup.halvings <= offer->most_halvings;
}

ls_placement ls_place_crew(ls_placement usual, ls_lineup lineup, const ls_transport *group, ls_limits limits,
                           ls_demand demand)
{
    usual.workers = (int)ls_min(usual.workers, lineup.workers);
    usual.threads = (int)ls_min(lineup.threads, ls_max(usual.threads, limits.cpus / usual.workers));
    fit_crew(&usual, group, limits, demand);
    return usual;
}

void ls_place_on_card(ls_placement *placement, const ls_settings *settings, int64_t memory, ls_demand demand)
{
    const int64_t room = memory - demand.fixed_bytes;
    placement->workers = placement->threads = 1;
    placement->worker_memory = room;
    placement->grain_bytes = demand.grain_bytes;
    placement->micro_batch_given = ls_is_set(settings, "micro-batch");
    placement->input_bytes = demand.input_bytes;
    /* The more rows, the fuller the card. */
    placement->micro_grains = ls_max(1, room / (demand.grain_bytes + demand.grain_bytes / 8 + 4 * demand.input_bytes));
    if (ls_is_set(settings, "micro-batch"))
        placement->micro_grains =
            ls_min(placement->micro_grains, ls_max(1, ls_integer(settings, "micro-batch") / demand.grain));
}

ls_status ls_place(ls_placement *placement, const ls_settings *settings, const ls_transport *group, ls_limits limits,
                   ls_demand demand)
{
    const int64_t asked = ls_integer(settings, "workers"), threads = ls_integer(settings, "threads");
    const int64_t room = limits.memory - demand.fixed_bytes - demand.data_bytes;
    const int64_t grains = ls_ceil_div(demand.grains, group->size);
    const ls_range share = ls_share(asked, group->size, group->rank);
    const int64_t fitting = ls_min(ls_min(limits.cpus / ls_max(threads, 1), grains), room / demand.grain_bytes);
    const int workers = (int)(asked ? share.end - share.begin : ls_max(1, fitting));
    const int busy = (int)ls_min(workers, grains);

    placement->workers = workers;
    placement->threads = (int)(threads ? threads : ls_max(1, limits.cpus / workers));
    placement->grain_bytes = demand.grain_bytes;
    placement->micro_batch_given = ls_is_set(settings, "micro-batch");
    placement->micro_grains = ls_max(1, ls_integer(settings, "micro-batch") / demand.grain);
    fit_crew(placement, group, limits, demand);
    const int64_t held = ls_min(placement->micro_grains, ls_ceil_div(grains, workers));
    if (held * demand.grain_bytes > placement->worker_memory)
        return LS_FAIL(LS_BAD_INPUT,
                       "%d worker%s holding %ld sample%s at a time would bring this run to %ld MiB, and there are %ld. "
                       "Lower --micro-batch or --workers, or raise --memory",
                       busy, ls_plural(busy), held * demand.grain, ls_plural(held * demand.grain),
                       (limits.memory - room + busy * held * demand.grain_bytes) / LS_MIB + 1, limits.memory / LS_MIB);
    return LS_OK;
}
