/* Where the time of a step went, over all ranks. */
#pragma once

#include <jansson.h>

#include "base/common.h"

/* Of one step, or the sum of several. The parts are means over the workers; the rest of `seconds` is the update. */
typedef struct ls_timing {
    double seconds, data, compute, exchange, waiting;
    double work;    /* the values that the forward passes made, which no placement changes */
    double steps;   /* how many this is the sum of */
    double startup; /* seconds that it took to bring the present devices into use */
    double cpu;     /* seconds that a process's threads had on cores; 0 if unknown */
} ls_timing;

static inline ls_timing ls_timing_sum(ls_timing a, ls_timing b)
{
    return (ls_timing){a.seconds + b.seconds, a.data + b.data, a.compute + b.compute, a.exchange + b.exchange,
                       a.waiting + b.waiting, a.work + b.work, a.steps + b.steps,     b.startup,
                       a.cpu + b.cpu};
}

static inline ls_timing ls_timing_scaled(ls_timing t, double by)
{
    return (ls_timing){t.seconds * by, t.data * by,  t.compute * by, t.exchange * by, t.waiting * by,
                       t.work * by,    t.steps * by, t.startup,      t.cpu * by};
}

static inline double ls_update_seconds(ls_timing t)
{
    const double parts = t.data + t.compute + t.exchange + t.waiting;
    return t.seconds > parts ? t.seconds - parts : 0;
}

/* The seconds of a step and of its parts. */
json_t *ls_timing_json(ls_timing step);

struct ls_engine;

/* All ranks call it after each step, and all get the same. It also notes each rank's speed for its share. */
ls_timing ls_time_step(struct ls_engine *engine);

enum { LS_MOST_LANES = 16 };

/* Adds the step that was just timed to the efforts of each rank, or of each worker if there is one rank. */
void ls_add_efforts(struct ls_engine *engine, ls_timing step);
/* Those efforts as means for a step, and starts them anew. Past LS_MOST_LANES, a lane stands for several neighbours and
 * has the busiest, since the others wait for that one. `of` says what they are. NULL if there is only one. */
json_t *ls_take_lanes(struct ls_engine *engine, const char *of);
