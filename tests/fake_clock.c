/* What the planner sees in the programs that only tests run. The linker puts it before the real functions.
 *
 * FAKE_CLOCK describes a machine, as in "grain=0.001 exchange=0.04 slow=1". Without a grain, the clocks are real.
 *   grain, launch, update   seconds for each grain, for each worker's pass, and for the rest of a step
 *   exchange                seconds, among very many ranks
 *   crowding                seconds of waiting for each further thread of a rank
 *   startup                 seconds to bring cards into use
 *   slow, from              the rank that is three times as slow, and the step from which it is
 *   restless                1: ranks change speed, and any allowed lineup is taken, every few steps */
#include <stdlib.h>
#include <string.h>

#include "engine/engine.h"
#include "planner/search.h"

enum { MOST_RANKS = 64, STEPS_IN_A_WHIM = 2 };

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
ls_clocks __real_ls_engine_read_clocks(ls_engine *engine);
ls_clocks __wrap_ls_engine_read_clocks(ls_engine *engine);
bool __real_ls_search_observe(ls_search *search, ls_timing step, double steps_left);
bool __wrap_ls_search_observe(ls_search *search, ls_timing step, double steps_left);
/* NOLINTEND(bugprone-reserved-identifier) */

static double figure(const char *key, double otherwise)
{
    const char *machine = getenv("FAKE_CLOCK"), *found = machine ? strstr(machine, key) : NULL;
    return found ? strtod(found + strlen(key), NULL) : otherwise;
}

static int whim(unsigned *seed, int low, int high)
{
    return low + rand_r(seed) % (high - low + 1);
}

static double pace(int rank)
{
    static unsigned steps[MOST_RANKS];
    const unsigned step = ++steps[rank];
    if (figure("restless=", 0) > 0)
        return whim(&(unsigned){step * MOST_RANKS + (unsigned)rank}, 1, 9);
    return rank == figure("slow=", -1) && step >= figure("from=", 0) ? 3 : 1;
}

ls_clocks __wrap_ls_engine_read_clocks(ls_engine *engine)
{
    const ls_clocks real = __real_ls_engine_read_clocks(engine);
    if (figure("grain=", 0) == 0)
        return real;
    const ls_transport *group = engine->spec.group;
    const ls_range own = ls_engine_share(engine, ls_ceil_div(engine->spec.samples, engine->spec.grain));
    const int64_t grains = own.end - own.begin, workers = engine->placement.workers;
    const double grain = figure("grain=", 0) * pace(group->rank), launch = figure("launch=", 0);
    ls_clocks clocks = {.passes = launch + grain * (double)ls_ceil_div(grains, workers) +
                                  figure("crowding=", 0) * (double)(workers * engine->placement.threads - 1),
                        .exchange = figure("exchange=", 0) * (group->size - 1) / group->size,
                        .busy = launch + grain * (double)grains / (double)workers,
                        .work = (double)grains,
                        .workers = real.workers,
                        .startup = figure("startup=", 0)};
    clocks.seconds = clocks.passes + clocks.exchange + figure("update=", 0);
    return clocks;
}

bool __wrap_ls_search_observe(ls_search *search, ls_timing step, double steps_left)
{
    if (figure("restless=", 0) == 0)
        return __real_ls_search_observe(search, step, steps_left);
    const ls_offer *offer = &search->offer;
    unsigned seed = (unsigned)++search->steps;
    search->standard = search->widest = step;
    if (seed % STEPS_IN_A_WHIM)
        return false;
    const bool may_move = offer->start.cards > 1 && !offer->cards_fixed;
    for (int tries = 0; tries < 100; tries++) {
        ls_lineup lineup = {0, 1, 1, whim(&seed, 0, offer->most_halvings)};
        if (offer->start.cards) {
            lineup.cards = whim(&seed, 1, offer->start.cards);
        } else {
            lineup.workers = whim(&seed, 1, offer->start.workers);
            lineup.threads = whim(&seed, 1, offer->cores);
        }
        if (ls_offer_allows(offer, lineup) &&
            (may_move ? lineup.cards != search->now.cards : !ls_same_lineup(lineup, search->now))) {
            search->now = search->best = lineup;
            return true;
        }
    }
    return false;
}
