#include "engine/timing.h"

#include <math.h>
#include <string.h>

#include "engine/engine.h"

/* Every rank's clocks. All but one rank add zero to each word, so the bits arrive as they are. */
static const ls_clocks *gather_clocks(ls_engine *engine)
{
    const ls_transport *group = engine->spec.group;
    const size_t bytes = (size_t)group->size * sizeof(ls_clocks);
    memset(engine->rank_clocks, 0, bytes);
    engine->rank_clocks[group->rank] = ls_engine_read_clocks(engine);
    group->reduce(group, (int64_t *)engine->rank_clocks, (int)(bytes / sizeof(int64_t)), LS_REDUCE_SUM);
    return engine->rank_clocks;
}

ls_timing ls_time_step(ls_engine *engine)
{
    const ls_clocks *ranks = gather_clocks(engine);
    /* The last rank to reach an exchange waits for no other, so the shortest time is that of the exchange itself. */
    ls_timing t = {.steps = 1, .exchange = INFINITY};
    double longest_pass = 0;
    for (int rank = 0; rank < engine->spec.group->size; rank++) {
        const ls_clocks c = ranks[rank];
        const double part = c.workers / (double)engine->total_workers;
        t.seconds = fmax(t.seconds, c.seconds);
        t.data += c.data * part;
        t.compute += fmax(c.busy - c.data, 0) * part;
        t.exchange = fmin(t.exchange, c.exchange);
        t.work += c.work;
        t.cpu = fmax(t.cpu, c.cpu);
        t.startup = fmax(t.startup, c.startup);
        longest_pass = fmax(longest_pass, c.passes);
        ls_shares_note(&engine->rank_shares, rank, c.work, c.passes);
    }
    t.waiting = fmax(longest_pass - t.data - t.compute, 0);
    t.work = fmax(t.work, 1);
    return t;
}

json_t *ls_timing_json(ls_timing step)
{
    return json_pack("{sf sf sf sf sf sf}", "step_seconds", step.seconds, "data", step.data, "compute", step.compute,
                     "communication", step.exchange, "waiting", step.waiting, "update", ls_update_seconds(step));
}
