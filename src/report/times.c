/* Where each run's time went: its timeline, its stints, a step of each worker, and what the planner said. */
#include <math.h>
#include <string.h>

#include "planner/words.h"
#include "report/page.h"

enum { HEIGHT = 50 }; /* of a lane, in its own units */

#define STRAGGLING 1.25        /* times as busy as the others' mean */
#define ROOM_FOR_A_NUMBER 0.03 /* of the width */
#define UNSEEN 5e-4            /* of the time */

static const char *const part_names[] = {"data",  "compute",    "waiting", "exchange", "update",
                                         "steps", "validating", "saving",  "other"};

static const char *member_kind(ls_lane_layout layout)
{
    return layout.ranks ? "rank" : "worker";
}

static void write_lane_name(FILE *out, ls_lane_layout layout, int lane)
{
    const ls_range members = ls_share(layout.members, ls_lane_count(layout), lane);
    if (members.end - members.begin > 1)
        ls_html(out, "%ss %ld–%ld", member_kind(layout), members.begin, members.end - 1);
    else
        ls_html(out, "%s %ld", member_kind(layout), members.begin);
}

static void write_legend(FILE *out, const ls_timeline *t)
{
    ls_html(out, "<p class=\"legend\">");
    for (int part = 0; part < LS_TIME_PARTS; part++)
        if (t->spent.on[part] > UNSEEN * t->seconds)
            ls_html(out, "<span class=\"%s\">%s <small>%.1f%%</small></span> ", part_names[part], part_names[part],
                    100 * t->spent.on[part] / t->seconds);
    ls_html(out, "</p>\n");
}

/* The outline of a part and of all below it. */
static void write_layer(FILE *out, const ls_timeline *t, int row, int part)
{
    const int bins = (int)fmin(ceil(t->seconds / t->bin_seconds), LS_TIME_BINS);
    long before = 0;
    ls_html(out, "<path class=\"%s\" d=\"M0 %d", part_names[part], HEIGHT);
    for (int b = 0; b < bins; b++) {
        double seconds = 0;
        for (int below = 0; below <= part; below++)
            seconds += t->bins[b][row][below];
        const double covered = fmin(t->bin_seconds, t->seconds - b * t->bin_seconds);
        const long height = covered > 0 ? lround(HEIGHT * fmin(seconds / covered, 1)) : before;
        if (height != before)
            ls_html(out, "H%dV%ld", b, HEIGHT - height);
        before = height;
    }
    ls_html(out, "H%dV%dZ\"/>", bins, HEIGHT);
}

static void write_lane(FILE *out, const ls_timeline *t, int row)
{
    ls_html(out, "<svg class=\"%s\" viewBox=\"0 0 %.5g %d\" preserveAspectRatio=\"none\">", row ? "lane" : "lane mean",
            t->seconds / t->bin_seconds, HEIGHT);
    for (int part = LS_TIME_PARTS - 1; part >= 0; part--)
        if (t->spent.on[part] > 0)
            write_layer(out, t, row, part);
    ls_html(out, "</svg>\n");
}

static void write_clock(FILE *out, const ls_timeline *t)
{
    const double unit = t->seconds > 3 * 3600 ? 3600 : t->seconds > 3 * 60 ? 60 : 1;
    const double tick = ls_tick_step(t->seconds / unit, 6);
    ls_html(out, "<span></span><svg class=\"clock axes\">");
    for (int i = 0; i * tick * unit <= t->seconds; i++)
        ls_html(out, "<text class=\"x\" x=\"%.1f%%\" y=\"13\">%.4g %s</text>", 100 * i * tick * unit / t->seconds,
                i * tick,
                unit == 1    ? "s"
                : unit == 60 ? "min"
                             : "h");
    ls_html(out, "</svg>\n");
}

static void write_stint_marks(FILE *out, const ls_timeline *t, int rows)
{
    double labelled = -1;
    ls_html(out, "<svg class=\"marks\" style=\"grid-row:1/%d\">", rows + 1);
    for (const ls_stint *s = t->stints; t->stint_count > 1 && s < t->stints + t->stint_count; s++) {
        const double x = s->began / t->seconds;
        ls_html(out, "<line class=\"%s\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"-14\" y2=\"100%%\"/>",
                s->launched ? "" : "moved", 100 * x, 100 * x);
        if (x - labelled < ROOM_FOR_A_NUMBER)
            continue;
        ls_html(out, "<text x=\"%.2f%%\" dx=\"4\" y=\"-5\">%ld</text>", 100 * x, s->number);
        labelled = x;
    }
    ls_html(out, "</svg>");
}

static void write_timeline(FILE *out, const ls_timeline *t)
{
    const int lanes = ls_lane_count(t->widest);
    write_legend(out, t);
    ls_html(out,
            "<figure class=\"timeline\" role=\"img\" aria-label=\"The parts of each worker's time, over the run\">\n"
            "<span>%s</span>",
            lanes ? "mean" : "all");
    write_lane(out, t, 0);
    for (int lane = 0; lane < lanes; lane++) {
        ls_html(out, "<span>");
        if (t->regrouped || t->mixed)
            ls_html(out, t->widest.members > lanes ? "lane %d" : "worker or rank %d", lane);
        else
            write_lane_name(out, t->widest, lane);
        ls_html(out, "</span>");
        write_lane(out, t, 1 + lane);
    }
    write_clock(out, t);
    write_stint_marks(out, t, 1 + lanes);
    ls_html(out, "</figure>\n");
}

/* A step's parts in their order, with `whole` seconds as the full width. */
static void write_bar(FILE *out, const ls_time_spent *spent, double steps, double whole)
{
    ls_html(out, "<td class=\"bar\"><div>");
    for (int part = 0; whole > 0 && steps > 0 && part <= LS_ON_STEPS; part++)
        if (spent->on[part] > 0)
            ls_html(out, "<i class=\"%s\" style=\"width:%.1f%%\" title=\"%s: %s\"></i>", part_names[part],
                    100 * fmin(spent->on[part] / steps / whole, 1), part_names[part],
                    ls_describe_seconds(spent->on[part] / steps).text);
    ls_html(out, "</div></td>");
}

static double step_seconds(const ls_stint *s)
{
    return s->steps > 0 ? ls_seconds_before(&s->spent, LS_ON_STEPS + 1) / s->steps : 0;
}

static void write_ending(FILE *out, const ls_account *run, const ls_stint *s)
{
    const ls_timeline *t = &run->timeline;
    const ls_stint *next = s + 1 < t->stints + t->stint_count ? s + 1 : NULL;
    if (!next) {
        ls_html(out, "%s", ls_run_state(run));
        return;
    }
    ls_html(out, "%s",
            strcmp(s->end, "moved") == 0 ? "moved by the planner"
            : *s->end                    ? s->end
            : s->says_end                ? "interrupted"
                                         : "ended");
    if (next->number == s->number + 1 && next->first_step < s->last_step)
        ls_html(out, " <small>back to step %ld</small>", next->first_step);
}

static void write_stints(FILE *out, const ls_account *run)
{
    const ls_timeline *t = &run->timeline;
    double slowest = 0;
    for (int i = 0; i < t->stint_count; i++)
        slowest = fmax(slowest, step_seconds(&t->stints[i]));
    ls_html(out, "<div class=\"wide\"><table class=\"stints\">\n<tr><th>Stint</th><th>Placement</th><th>Steps</th>"
                 "<th class=\"n\">Time</th><th class=\"n\">A step</th><th>Its parts</th><th>End</th></tr>\n");
    for (const ls_stint *s = t->stints; s < t->stints + t->stint_count; s++) {
        if (s > t->stints && s->number > s[-1].number + 1)
            ls_html(out, "<tr><td class=\"aside\" colspan=\"7\">%ld more</td></tr>\n", s->number - s[-1].number - 1);
        ls_html(out, "<tr><td>%ld</td><td class=\"run\">%s</td>", s->number, s->placement);
        if (s->last_step > s->first_step)
            ls_html(out, "<td>%ld–%ld</td>", s->first_step + 1, s->last_step);
        else
            ls_html(out, "<td>–</td>");
        ls_html(out, "<td class=\"n\">%s</td><td class=\"n\">%s</td>",
                ls_describe_seconds(ls_seconds_before(&s->spent, LS_TIME_PARTS)).text,
                s->steps > 0 ? ls_describe_seconds(step_seconds(s)).text : "–");
        write_bar(out, &s->spent, s->steps, slowest);
        ls_html(out, "<td>");
        write_ending(out, run, s);
        ls_html(out, "</td></tr>\n");
    }
    ls_html(out, "</table></div>\n");
}

static double busy_seconds(const ls_stint *s, int lane)
{
    return ls_seconds_before(&s->lanes[lane].spent, LS_ON_WAITING);
}

static double speed(const ls_stint *s, int lane)
{
    return busy_seconds(s, lane) > 1e-9 ? s->lanes[lane].work / busy_seconds(s, lane) : 0;
}

static void write_straggler(FILE *out, const ls_stint *s)
{
    const int lanes = ls_lane_count(s->layout);
    int busiest = 0;
    double sum = 0;
    for (int lane = 0; lane < lanes; lane++) {
        busiest = busy_seconds(s, lane) > busy_seconds(s, busiest) ? lane : busiest;
        sum += busy_seconds(s, lane);
    }
    const double most = busy_seconds(s, busiest) / s->steps, others = (sum / s->steps - most) / (lanes - 1);
    if (most > STRAGGLING * others)
        ls_html(out,
                "<p class=\"straggler\">The others wait for <strong>%s %ld</strong>: it is busy for %s, against their "
                "%s.</p>\n",
                member_kind(s->layout), s->lanes[busiest].member, ls_describe_seconds(most).text,
                ls_describe_seconds(others).text);
}

static void write_workers(FILE *out, const ls_timeline *t)
{
    const ls_stint *s = &t->longest;
    const int lanes = ls_lane_count(s->layout);
    double fastest = 0;
    for (int lane = 0; lane < lanes; lane++)
        fastest = fmax(fastest, speed(s, lane));
    ls_html(out,
            "<div><h4>A step, %s by %s <small>the mean of stint %ld%s</small></h4>\n<table class=\"workers\">\n"
            "<tr><th></th><th></th><th class=\"n\">Busy</th><th class=\"n\">Work</th><th class=\"n\">Speed</th></tr>\n",
            member_kind(s->layout), member_kind(s->layout), s->number,
            s->layout.members > lanes ? "; the busiest of each group" : "");
    for (int lane = 0; lane < lanes; lane++) {
        ls_html(out, "<tr><td>");
        write_lane_name(out, s->layout, lane);
        ls_html(out, "</td>");
        write_bar(out, &s->lanes[lane].spent, s->steps, step_seconds(s));
        ls_html(out, "<td class=\"n\">%s</td><td class=\"n\">%.1f%%</td><td class=\"n\">%.0f%%</td></tr>\n",
                ls_describe_seconds(busy_seconds(s, lane) / s->steps).text, 100 * s->lanes[lane].work / s->steps,
                fastest > 0 ? 100 * speed(s, lane) / fastest : 0);
    }
    ls_html(out, "</table>\n");
    write_straggler(out, s);
    ls_html(out, "</div>\n");
}

static void write_findings(FILE *out, const ls_account *run)
{
    const ls_timeline *t = &run->timeline;
    ls_html(out, "<div class=\"planner\"><h4>The planner</h4>\n");
    for (const ls_logged_finding *f = t->findings; f < t->findings + t->finding_count; f++) {
        if (f > t->findings && f->number > f[-1].number + 1)
            ls_html(out, "<p class=\"aside\">%ld more</p>\n", f->number - f[-1].number - 1);
        ls_html(out, "<p><small>step %ld</small> %s</p>\n", f->step, f->words);
    }
    if (t->shares.number)
        ls_html(out, "<p><small>step %ld</small> %s <small>The shares moved %ld time%s.</small></p>\n", t->shares.step,
                t->shares.words, t->shares.number, ls_plural(t->shares.number));
    if (ls_is_torch_run(run))
        ls_html(out, "<p class=\"aside\">lockstep.torch has none: the launcher sets the workers.</p>\n");
    else if (!t->finding_count)
        ls_html(
            out,
            "<p class=\"aside\">It kept the placement at the start: flags fixed that, or it found none faster.</p>\n");
    ls_html(out, "</div>\n");
}

static void write_times_of(FILE *out, const ls_account *run)
{
    const ls_timeline *t = &run->timeline;
    ls_html(out, "<article><h3>");
    ls_write_name(out, run);
    if (t->seconds > 0)
        ls_html(out, " <small>%s", ls_describe_seconds(t->seconds).text);
    if (t->seconds > 0 && t->peak_mib > 0)
        ls_html(out, ", %.0f MiB at the peak", t->peak_mib);
    ls_html(out, t->seconds > 0 ? "</small></h3>\n" : "</h3>\n");
    if (t->damaged)
        ls_html(out, "<p class=\"note\">%s. The timeline goes without %ld line%s.</p>\n", t->damage, t->damaged,
                ls_plural(t->damaged));
    if (t->seconds > 1e-6)
        write_timeline(out, t);
    if (t->stint_count) {
        write_stints(out, run);
        ls_html(out, "<div class=\"pair\">\n");
        if (ls_lane_count(t->longest.layout) > 1 && t->longest.steps >= 1)
            write_workers(out, t);
        write_findings(out, run);
        ls_html(out, "</div>\n");
    } else {
        ls_html(out, "<p class=\"aside\">It has no times: its timing.jsonl is missing or empty.</p>\n");
    }
    ls_html(out, "</article>\n");
}

void ls_write_times(FILE *out, const ls_accounts *accounts)
{
    ls_html(out, "<section id=\"time\"><h2>Where the time went <small>each launch follows the last, without the pause "
                 "between them</small></h2>\n");
    for (int i = 0; i < accounts->count; i++)
        write_times_of(out, &accounts->runs[i]);
    ls_html(out, "</section>\n");
}
