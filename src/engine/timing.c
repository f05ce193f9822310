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

static void add_effort(ls_effort *sum, ls_effort effort, double longest_pass)
{
    sum->data += effort.data;
    sum->compute += fmax(effort.compute, 0);
    sum->waiting += fmax(longest_pass - effort.data - effort.compute, 0);
    sum->work += effort.work;
}

void ls_add_efforts(ls_engine *engine, ls_timing step)
{
    const ls_clocks *ranks = engine->rank_clocks;
    const int size = engine->spec.group->size;
    const double longest_pass = step.data + step.compute + step.waiting;
    for (int r = 0; size > 1 && r < size; r++)
        add_effort(&engine->efforts[r], (ls_effort){ranks[r].data, ranks[r].busy - ranks[r].data, 0, ranks[r].work},
                   longest_pass);
    for (int w = 0; size == 1 && w < (int)ranks->workers; w++) /* the planner may have changed their count since */
        add_effort(&engine->efforts[w], engine->workers[w].effort, longest_pass);
    engine->effort_steps++;
}

static double busy_seconds(const ls_effort *effort)
{
    return effort->data + effort->compute;
}

static const ls_effort *busiest(const ls_effort *efforts, ls_range among)
{
    const ls_effort *found = efforts + among.begin;
    for (const ls_effort *effort = found; effort < efforts + among.end; effort++)
        found = busy_seconds(effort) > busy_seconds(found) ? effort : found;
    return found;
}

static void append_rounded(json_t *lanes, const char *key, double value)
{
    json_array_append_new(json_object_get(lanes, key), json_real(round(value * 1e7) / 1e7));
}

json_t *ls_take_lanes(ls_engine *engine, const char *of)
{
    ls_effort *efforts = engine->efforts;
    const double steps = (double)engine->effort_steps;
    int count = engine->spec.group->size > 1 ? engine->spec.group->size : engine->most_workers;
    while (count && busy_seconds(&efforts[count - 1]) + efforts[count - 1].waiting == 0)
        count--;
    double work = 0;
    for (int i = 0; i < count; i++)
        work += efforts[i].work;
    json_t *lanes = count > 1 ? json_pack("{ss si s[] s[] s[] s[] s[]}", "of", of, "count", count, "number", "data",
                                          "compute", "waiting", "work")
                              : NULL;
    const int64_t lane_count = lanes ? ls_min(count, LS_MOST_LANES) : 0;
    for (int64_t lane = 0; lane < lane_count; lane++) {
        const ls_effort *effort = busiest(efforts, ls_share(count, lane_count, lane));
        json_array_append_new(json_object_get(lanes, "number"), json_integer(effort - efforts));
        append_rounded(lanes, "data", effort->data / steps);
        append_rounded(lanes, "compute", effort->compute / steps);
        append_rounded(lanes, "waiting", effort->waiting / steps);
        append_rounded(lanes, "work", effort->work / fmax(work, 1));
    }
    memset(efforts, 0, (size_t)count * sizeof *efforts);
    engine->effort_steps = 0;
    return lanes;
}
