#include "report/timeline.h"

#include <math.h>
#include <string.h>

#include "report/log.h"
#include "runs/run_folder.h"

#define MOST 1e10 /* of seconds or of anything else, so that no sum overflows */
#define FIRST_BIN_SECONDS 1e-4

typedef struct reading {
    ls_timeline *timeline;
    ls_log log;
    double elapsed; /* in this launch */
    bool has_stepped;
    int workers_lanes; /* that the placement has */
} reading;

static double bounded(const json_t *number)
{
    return fmin(fmax(json_number_value(number), 0), MOST);
}

static double figure(const json_t *object, const char *key)
{
    return bounded(json_object_get(object, key));
}

/* Makes room for one more at the end of a list, at the cost of the oldest in its second half. */
static void *append(void *list, int *count, int most, size_t size)
{
    char *const middle = (char *)list + (size_t)(most / 2) * size;
    if (*count == most)
        memmove(middle, middle + size, (size_t)(--*count - most / 2) * size);
    return memset((char *)list + (size_t)(*count)++ * size, 0, size);
}

static void widen_bins(ls_timeline *t)
{
    t->bin_seconds *= 2;
    for (int64_t b = 0; b < LS_TIME_BINS; b++)
        for (int row = 0; row <= LS_MOST_LANES; row++)
            for (int part = 0; part < LS_TIME_PARTS; part++)
                t->bins[b][row][part] =
                    2 * b < LS_TIME_BINS ? t->bins[2 * b][row][part] + t->bins[2 * b + 1][row][part] : 0;
}

/* Spreads a row's times evenly over the next `seconds`. */
static void paint(ls_timeline *t, int row, const ls_time_spent *spent, double seconds)
{
    const double from = t->seconds, to = from + seconds;
    while (to > t->bin_seconds * LS_TIME_BINS)
        widen_bins(t);
    for (int b = (int)(from / t->bin_seconds); seconds > 0 && b < LS_TIME_BINS && b * t->bin_seconds < to; b++) {
        const double overlap = fmin(to, (b + 1) * t->bin_seconds) - fmax(from, b * t->bin_seconds);
        for (int part = 0; part < LS_TIME_PARTS; part++)
            t->bins[b][row][part] += (float)(spent->on[part] * (fmax(overlap, 0) / seconds));
    }
}

static void add_spent(ls_time_spent *sum, const ls_time_spent *more)
{
    for (int part = 0; part < LS_TIME_PARTS; part++)
        sum->on[part] += more->on[part];
}

static ls_stint *present_stint(ls_timeline *t)
{
    return &t->stints[t->stint_count - 1];
}

/* The first `lanes` lanes spent it as the mean did. */
static void pass_time(ls_timeline *t, const ls_time_spent *mean, int lanes)
{
    const double seconds = ls_seconds_before(mean, LS_TIME_PARTS);
    for (int row = 0; row <= lanes; row++)
        paint(t, row, mean, seconds);
    t->seconds += seconds;
    add_spent(&t->spent, mean);
    add_spent(&present_stint(t)->spent, mean);
}

static void describe_placement(char *out, size_t size, const json_t *line)
{
    const int64_t ranks = (int64_t)figure(line, "ranks"), workers = (int64_t)figure(line, "workers");
    const int64_t threads = (int64_t)figure(line, "threads"), samples = (int64_t)figure(line, "micro_batch");
    const char *isa = ls_text_in(line, "isa");
    char of_threads[48] = "", in_ranks[48] = "", at_a_time[48] = "";
    if (threads > 1)
        snprintf(of_threads, sizeof of_threads, " of %ld threads", threads);
    if (ranks > 1)
        snprintf(in_ranks, sizeof in_ranks, " in %ld ranks", ranks);
    if (samples)
        snprintf(at_a_time, sizeof at_a_time, ", micro-batch %ld", samples);
    snprintf(out, size, "%ld worker%s%s%s on %.60s%s%.12s%s%s", workers, ls_plural(workers), of_threads, in_ranks,
             ls_text_in(line, "device"), *isa ? " (" : "", isa, *isa ? ")" : "", at_a_time);
}

static void end_stint(ls_timeline *t)
{
    const ls_stint *stint = present_stint(t);
    if (ls_lane_count(stint->layout) &&
        ls_seconds_before(&stint->spent, LS_ON_STEPS) > ls_seconds_before(&t->longest.spent, LS_ON_STEPS))
        t->longest = *stint;
}

static ls_stint *begin_stint(reading *r, const char *placement)
{
    ls_timeline *t = r->timeline;
    const int64_t number = t->stint_count ? present_stint(t)->number + 1 : 1;
    if (t->stint_count)
        end_stint(t);
    ls_stint *stint = append(t->stints, &t->stint_count, LS_MOST_STINTS, sizeof *stint);
    *stint = (ls_stint){number, .end = "", .first_step = r->log.step, .last_step = r->log.step, .began = t->seconds};
    snprintf(stint->placement, sizeof stint->placement, "%s", placement);
    const double ranks = figure(r->log.entry, "ranks");
    r->workers_lanes = (int)fmin(ranks > 1 ? ranks : figure(r->log.entry, "workers"), LS_MOST_LANES);
    return stint;
}

static void add_launch(reading *r, const char *placement)
{
    const json_t *line = r->log.entry;
    ls_stint *stint = begin_stint(r, placement);
    stint->launched = true;
    stint->time = figure(line, "time");
    stint->says_end = stint->time > 0;
    r->elapsed = figure(line, "startup_seconds");
    r->has_stepped = false;
    snprintf(r->timeline->best, sizeof r->timeline->best, "%s", ls_text_in(line, "best"));
    pass_time(r->timeline, &(ls_time_spent){.on[LS_ON_THE_REST] = r->elapsed}, r->workers_lanes);
}

static void add_placement(reading *r)
{
    ls_timeline *t = r->timeline;
    const json_t *line = r->log.entry;
    char placement[sizeof t->longest.placement];
    describe_placement(placement, sizeof placement, line);
    const char *choice = ls_text_in(line, "choice"), *shares = ls_text_in(line, "shares");
    const char *words = *choice ? choice : *shares ? shares : ls_text_in(line, "warning");
    if (!*words) {
        add_launch(r, placement);
        return;
    }
    const ls_logged_finding *before = *shares ? &t->shares : &t->findings[ls_max(t->finding_count - 1, 0)];
    ls_logged_finding finding = {before->number + 1, r->log.step};
    snprintf(finding.words, sizeof finding.words, "%s", words);
    if (*shares)
        t->shares = finding;
    else
        *(ls_logged_finding *)append(t->findings, &t->finding_count, LS_MOST_FINDINGS, sizeof finding) = finding;
    if (*choice && t->stint_count && strcmp(placement, present_stint(t)->placement) != 0) {
        const bool says_end = present_stint(t)->says_end;
        present_stint(t)->end = "moved";
        begin_stint(r, placement)->says_end = says_end;
    }
}

static void note_layout(ls_timeline *t, ls_lane_layout layout)
{
    ls_stint *stint = present_stint(t);
    const int64_t widest = t->widest.members;
    t->regrouped =
        t->regrouped || (widest && layout.members != widest && ls_max(layout.members, widest) > LS_MOST_LANES);
    t->mixed = t->mixed || (widest && layout.ranks != t->widest.ranks);
    t->widest = layout.members > widest ? layout : t->widest;
    stint->layout = layout.members > stint->layout.members ? layout : stint->layout;
}

static double lane_figure(const json_t *lanes, const char *key, int lane)
{
    return bounded(json_array_get(json_object_get(lanes, key), (size_t)lane));
}

static void add_lanes(ls_timeline *t, const json_t *lanes, const ls_time_spent *mean, double steps)
{
    const ls_lane_layout layout = {(int64_t)figure(lanes, "count"), strcmp(ls_text_in(lanes, "of"), "rank") == 0};
    note_layout(t, layout);
    for (int lane = 0; lane < ls_lane_count(layout); lane++) {
        ls_time_spent spent = *mean;
        spent.on[LS_ON_DATA] = fmin(steps * lane_figure(lanes, "data", lane), MOST);
        spent.on[LS_ON_COMPUTE] = fmin(steps * lane_figure(lanes, "compute", lane), MOST);
        spent.on[LS_ON_WAITING] = fmin(steps * lane_figure(lanes, "waiting", lane), MOST);
        /* While the planner tries fewer, a worker misses some steps altogether. */
        const double present =
            fmin(ls_seconds_before(&spent, LS_ON_EXCHANGE) / ls_seconds_before(mean, LS_ON_EXCHANGE), 1);
        spent.on[LS_ON_EXCHANGE] *= present;
        spent.on[LS_ON_UPDATE] *= present;
        paint(t, 1 + lane, &spent, ls_seconds_before(mean, LS_TIME_PARTS));
        struct ls_stint_lane *sum = &present_stint(t)->lanes[lane];
        add_spent(&sum->spent, &spent);
        sum->work += steps * lane_figure(lanes, "work", lane);
        sum->member = (int64_t)lane_figure(lanes, "number", lane);
    }
}

static const char *end_in(const json_t *line)
{
    static const char *const ends[] = {"finished", "paused", "stopped", "diverged", "failed"};
    for (size_t i = 0; i < LS_COUNT(ends); i++)
        if (strcmp(ls_text_in(line, "end"), ends[i]) == 0)
            return ends[i];
    return "";
}

static void note_speed(reading *r, double steps, double seconds)
{
    ls_timeline *t = r->timeline;
    t->launch_steps = steps + (r->has_stepped ? t->launch_steps : 0);
    t->launch_step_seconds = seconds + (r->has_stepped ? t->launch_step_seconds : 0);
    t->samples_per_second = figure(r->log.entry, "samples_per_second");
    t->peak_mib = figure(r->log.entry, "peak_mib");
    r->has_stepped = true;
}

/* Older lines, and those of lockstep.torch, say neither how many steps they cover nor what lay between those. */
static void add_times(reading *r)
{
    static const char *const keys[] = {"data", "compute", "waiting", "communication", "update"};
    ls_timeline *t = r->timeline;
    const json_t *line = r->log.entry, *lanes = json_object_get(line, "lanes");
    ls_stint *stint = t->stint_count ? present_stint(t) : begin_stint(r, "not recorded");
    const double steps =
        json_object_get(line, "steps") ? figure(line, "steps") : (double)ls_max(r->log.step - stint->last_step, 0);
    ls_time_spent mean = {.on[LS_ON_VALIDATING] = figure(line, "validating"),
                          .on[LS_ON_SAVING] = figure(line, "saving")};
    for (size_t part = 0; part < LS_COUNT(keys); part++)
        mean.on[part] = fmin(steps * figure(line, keys[part]), MOST);
    if (!json_object_get(line, "compute"))
        mean.on[LS_ON_STEPS] = fmin(steps * figure(line, "step_seconds"), MOST);
    mean.on[LS_ON_THE_REST] = fmax(figure(line, "elapsed") - r->elapsed - ls_seconds_before(&mean, LS_ON_THE_REST), 0);
    r->elapsed = figure(line, "elapsed");
    if (lanes)
        add_lanes(t, lanes, &mean, steps);
    const bool lone = stint->says_end || r->workers_lanes == 1; /* then no lanes means one worker */
    pass_time(t, &mean, lanes ? 0 : steps == 0 ? r->workers_lanes : lone);
    if (!lanes && lone) {
        add_spent(&stint->lanes[0].spent, &mean);
        stint->lanes[0].work += steps;
    }
    stint->steps += steps;
    stint->last_step = r->log.step;
    stint->end = end_in(line);
    if (steps > 0)
        note_speed(r, steps, steps * figure(line, "step_seconds"));
}

/* Says whether the log can be read further. */
static bool note_damage(reading *r)
{
    if (!r->timeline->damaged++)
        snprintf(r->timeline->damage, sizeof r->timeline->damage, "%s", ls_error());
    return r->log.lines.text;
}

ls_status ls_timeline_read(ls_timeline *timeline, const char *run)
{
    reading r = {timeline};
    timeline->bin_seconds = FIRST_BIN_SECONDS;
    ls_status status = ls_log_open(&r.log, run, LS_TIMING_FILE);
    while (status == LS_OK || (status == LS_BAD_INPUT && note_damage(&r))) {
        status = ls_log_next(&r.log);
        if (status == LS_OK && !r.log.entry)
            break;
        if (status == LS_OK)
            (json_object_get(r.log.entry, "workers") ? add_placement : add_times)(&r);
    }
    ls_log_close(&r.log);
    if (timeline->stint_count)
        end_stint(timeline);
    return status == LS_BAD_INPUT ? LS_OK : status;
}
