/* A chart for each logged figure, with all the runs on it. Its lines stretch with the page and its text does not: the
 * text is placed by percentages, and the lines are in an inner picture of SIDE by SIDE units. */
#include <math.h>
#include <string.h>

#include "report/page.h"

enum { SIDE = 1000, MOST_DOTS = 48, DASH = 8, LAST_PLACE = 3 };

#define ROOM_FOR_A_LABEL 35 /* percent of the width */

#define MARGIN 0.05       /* of the range, above and below it */
#define LOG_FROM_RATIO 30 /* between the highest and lowest of a loss or a norm */

typedef struct chart {
    const ls_accounts *accounts;
    const ls_curve *like;
    const ls_curve *curves[LS_MOST_REPORTED_RUNS]; /* NULL for a run that lacks it */
    double last_step;
    double low, high; /* after the logarithm, if there is one */
    bool logarithmic;
} chart;

static double across(const chart *c, double step)
{
    return step / c->last_step;
}

static double down(const chart *c, double value)
{
    return (c->high - (c->logarithmic ? log10(value) : value)) / (c->high - c->low);
}

static void measure(chart *c)
{
    c->last_step = 1;
    c->low = INFINITY;
    c->high = -INFINITY;
    for (int r = 0; r < c->accounts->count; r++) {
        const ls_history *history = &c->accounts->runs[r].history;
        const ls_curve *curve = c->curves[r] = ls_history_curve(history, c->like);
        if (!curve)
            continue;
        c->last_step = fmax(c->last_step, (double)ls_max(history->step, ls_max(curve->last_step, curve->first_gap)));
        for (const ls_bin *bin = curve->bins; bin < curve->bins + LS_CURVE_BINS; bin++)
            if (bin->count > 0) {
                c->last_step = fmax(c->last_step, bin->step);
                c->low = fmin(c->low, bin->low);
                c->high = fmax(c->high, bin->high);
            }
    }
    const bool falls = strstr(c->like->name, "loss") || strstr(c->like->name, "norm");
    c->logarithmic = falls && c->low > 0 && c->high > LOG_FROM_RATIO * c->low;
    if (c->low > c->high)
        c->low = c->high = 0;
    if (c->logarithmic) {
        c->low = log10(c->low);
        c->high = log10(c->high);
    }
    const double size = fmax(fabs(c->low), fabs(c->high)), range = c->high - c->low;
    const double margin = size < 1e-300 ? 1 : range > 1e-6 * size ? MARGIN * range : size / 2;
    c->low -= margin;
    c->high += margin;
}

static void write_level(FILE *out, const chart *c, double value)
{
    const double y = 100 * down(c, value);
    if (y >= 0 && y <= 100)
        ls_html(out,
                "<line x2=\"100%%\" y1=\"%.1f%%\" y2=\"%.1f%%\"/><text class=\"y\" x=\"-6\" y=\"%.1f%%\">%.7g</text>",
                y, y, y, value);
}

static void write_axes(FILE *out, const chart *c)
{
    const double range = c->high - c->low;
    const double tick = fmax(ls_tick_step(range, 8), c->logarithmic);
    ls_html(out, "<g class=\"axes\">");
    for (int64_t i = (int64_t)floor(c->low / tick); (double)i * tick <= c->high; i++) {
        const double level = (double)i * tick;
        write_level(out, c, c->logarithmic ? pow(10, level) : level);
        if (c->logarithmic && range < 3.5)
            write_level(out, c, 3 * pow(10, level));
    }
    const int64_t every = (int64_t)fmax(ls_tick_step(c->last_step, 6), 1);
    for (int64_t step = 0; (double)step <= c->last_step; step += every) {
        const double unit = every < 1000 || !step ? 1 : step < 1000000 || every < 100000 ? 1e3 : 1e6;
        ls_html(out, "<text class=\"x\" x=\"%.1f%%\" y=\"100%%\" dy=\"16\">%.12g%s</text>",
                100 * across(c, (double)step), (double)step / unit,
                unit == 1     ? ""
                : unit == 1e3 ? "k"
                              : "M");
    }
    ls_html(out, "<line class=\"base\" x2=\"100%%\" y1=\"100%%\" y2=\"100%%\"/></g>\n");
}

static void write_point(FILE *out, const chart *c, double step, double value)
{
    ls_html(out, " %.0f,%.0f", SIDE * across(c, step), SIDE * down(c, value));
}

/* From the lowest to the highest value of each bin. */
static void write_band(FILE *out, const chart *c, const ls_curve *curve, ls_range bins)
{
    ls_html(out, "<polygon points=\"");
    for (int64_t b = bins.begin; b < bins.end; b++)
        if (curve->bins[b].count > 0)
            write_point(out, c, curve->bins[b].step, curve->bins[b].high);
    for (int64_t b = bins.end - 1; b >= bins.begin; b--)
        if (curve->bins[b].count > 0)
            write_point(out, c, curve->bins[b].step, curve->bins[b].low);
    ls_html(out, "\"/>");
}

static void write_means(FILE *out, const chart *c, const ls_curve *curve, ls_range bins)
{
    ls_html(out, " points=\"");
    for (const ls_bin *bin = curve->bins + bins.begin; bin < curve->bins + bins.end; bin++)
        if (bin->count > 0)
            write_point(out, c, bin->step, bin->mean);
    ls_html(out, "\"/>");
}

static bool same_bin(const ls_bin *a, const ls_bin *b)
{
    return a->count == b->count && a->step == b->step && a->mean == b->mean;
}

/* How many bins two curves begin alike with, up to the last of those that has values. */
static int64_t bins_in_common(const ls_curve *a, const ls_curve *b)
{
    int64_t end = 0;
    for (int64_t i = 0; a && b && i < LS_CURVE_BINS && same_bin(&a->bins[i], &b->bins[i]); i++)
        end = a->bins[i].count > 0 ? i + 1 : end;
    return end;
}

/* Runs that lie on one line take turns along it in dashes, so that none hides another. */
static void write_lines(FILE *out, const chart *c, int run)
{
    const ls_curve *curve = c->curves[run];
    int64_t covered = 0;
    int turn = 0, turns = 1;
    for (int other = 0; other < c->accounts->count; other++) {
        const int64_t common = other == run ? 0 : bins_in_common(curve, c->curves[other]);
        covered = other < run && common > 1 ? ls_max(covered, common) : covered;
        turn += other < run && common > 1;
        turns += common > 1;
    }
    bool thinned = false, goes_on = false;
    for (int64_t b = covered; b < LS_CURVE_BINS; b++) {
        thinned = thinned || curve->bins[b].count > 1;
        goes_on = goes_on || curve->bins[b].count > 0;
    }
    const ls_range own = {ls_max(covered - 1, 0), LS_CURVE_BINS};
    ls_html(out, "<g class=\"curve r%d\">", run);
    if (thinned)
        write_band(out, c, curve, own);
    if (covered) {
        ls_html(out, "<polyline stroke-dasharray=\"%d %d\" stroke-dashoffset=\"%d\"", DASH, DASH * (turns - 1),
                -DASH * turn);
        write_means(out, c, curve, (ls_range){0, covered});
    }
    if (goes_on) {
        ls_html(out, "<polyline");
        write_means(out, c, curve, own);
    }
    ls_html(out, "</g>\n");
}

/* Few values get a dot each. Equal ones nest, and a run's best is ringed. */
static void write_dots(FILE *out, const chart *c, const ls_account *run)
{
    const ls_curve *curve = c->curves[run->number];
    const ls_history *h = &run->history;
    int count = 0;
    for (int b = 0; b < LS_CURVE_BINS; b++)
        count += curve->bins[b].count > 0;
    ls_html(out, "<g class=\"curve r%d\">", run->number);
    for (int b = 0; count <= (curve->of_steps ? 1 : MOST_DOTS) && b < LS_CURVE_BINS; b++) {
        const ls_bin *bin = &curve->bins[b];
        double radius = 3.2;
        for (int other = 0; other < run->number; other++)
            radius *= c->curves[other] && same_bin(bin, &c->curves[other]->bins[b]) ? 0.62 : 1;
        if (bin->count > 0)
            ls_html(out, "<circle cx=\"%.1f%%\" cy=\"%.1f%%\" r=\"%.1f\"><title>%s, step %.0f: %.6g</title></circle>",
                    100 * across(c, bin->step), 100 * down(c, bin->mean), radius, run->letter, bin->step, bin->mean);
    }
    const double best = h->best ? json_number_value(json_object_get(h->best, h->best_name)) : NAN;
    if (h->best && strcmp(h->best_name, curve->name) == 0 && down(c, best) >= 0 && down(c, best) <= 1)
        ls_html(out,
                "<circle class=\"best\" cx=\"%.1f%%\" cy=\"%.1f%%\" r=\"6\"><title>%s's best, step %ld: "
                "%.6g</title></circle>",
                100 * across(c, (double)h->best_step), 100 * down(c, best), run->letter, h->best_step, best);
    if (curve->gaps)
        ls_html(out,
                "<text class=\"x\" x=\"%.1f%%\" y=\"4\">×<title>%s: %ld NaN or infinite, from step %ld</title></text>",
                100 * across(c, (double)curve->first_gap), run->letter, curve->gaps, curve->first_gap);
    ls_html(out, "</g>\n");
}

static bool marks_parting(const chart *c, const ls_account *run)
{
    return run->kin.step && across(c, (double)run->kin.step) <= 1 && c->curves[run->number] && c->curves[run->kin.run];
}

/* Of those that lie close together, only the last run's is labelled, since its line is on top. */
static void write_partings(FILE *out, const chart *c)
{
    const ls_account *const end = c->accounts->runs + c->accounts->count;
    for (const ls_account *run = c->accounts->runs; run < end; run++) {
        if (!marks_parting(c, run))
            continue;
        const double x = 100 * across(c, (double)run->kin.step);
        bool has_room = true;
        for (const ls_account *later = run + 1; later < end; later++)
            has_room = has_room && !(marks_parting(c, later) &&
                                     fabs(100 * across(c, (double)later->kin.step) - x) < ROOM_FOR_A_LABEL);
        ls_html(out, "<g class=\"parting r%d\"><line x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"100%%\"/>", run->number, x, x);
        int others = 0;
        for (const ls_account *earlier = c->accounts->runs; earlier < run; earlier++)
            others += marks_parting(c, earlier) && earlier->kin.step == run->kin.step;
        char more[32] = " parts";
        if (others)
            snprintf(more, sizeof more, " and %d more part", others);
        if (has_room)
            ls_html(out, "<text x=\"%.2f%%\" y=\"-4\" text-anchor=\"%s\">%s%s at %ld</text>", x,
                    x > 80   ? "end"
                    : x < 10 ? "start"
                             : "middle",
                    run->letter, more, run->kin.step);
        ls_html(out, "</g>\n");
    }
}

static void write_chart(FILE *out, const ls_accounts *accounts, const ls_curve *like)
{
    chart c = {accounts, like};
    measure(&c);
    const ls_title title = ls_curve_title(like);
    ls_html(out, "<figure class=\"chart\"><figcaption><bdi>%s</bdi>", title.text);
    if (c.logarithmic)
        ls_html(out, " <small>log scale</small>");
    ls_html(out, "</figcaption><svg role=\"img\" aria-label=\"%s by step\">", title.text);
    write_axes(out, &c);
    ls_html(out, "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">\n", SIDE, SIDE);
    for (int r = 0; r < accounts->count; r++)
        if (c.curves[r])
            write_lines(out, &c, r);
    ls_html(out, "</svg>");
    for (int r = 0; r < accounts->count; r++)
        if (c.curves[r])
            write_dots(out, &c, &accounts->runs[r]);
    write_partings(out, &c);
    ls_html(out, "</svg></figure>\n");
}

/* A score's tuned threshold is a setting of it, and is listed with the scores. */
static bool is_threshold(const ls_account *run, const ls_curve *curve)
{
    const char *tail = strrchr(curve->name, '_');
    return tail && strcmp(tail, "_threshold") == 0 && !ls_is_torch_run(run);
}

static bool is_drawn_already(const ls_accounts *accounts, const ls_account *run, const ls_curve *curve)
{
    for (const ls_account *earlier = accounts->runs; earlier < run; earlier++)
        if (ls_history_curve(&earlier->history, curve))
            return true;
    return false;
}

/* Training's losses come first, then the scores, and the rate last. */
static int place_of(const ls_curve *curve)
{
    if (!curve->of_steps)
        return 1;
    return strstr(curve->name, "loss") ? 0 : strcmp(curve->name, "lr") == 0 ? LAST_PLACE : 2;
}

static void write_heading(FILE *out, int shift)
{
    ls_html(out, "<section id=\"curves\"><h2>Curves <small>by step");
    if (shift)
        ls_html(out, "; a line is the mean of %ld steps, and its shade their extremes", (int64_t)1 << shift);
    ls_html(out, "</small></h2>\n<div class=\"charts\">\n");
}

void ls_write_charts(FILE *out, const ls_accounts *accounts)
{
    int drawn = 0;
    for (int place = 0; place <= LAST_PLACE; place++)
        for (const ls_account *run = accounts->runs; run < accounts->runs + accounts->count; run++)
            for (int i = 0; i < run->history.curve_count; i++) {
                const ls_curve *curve = run->history.curves[i];
                if (place_of(curve) != place || is_threshold(run, curve) || is_drawn_already(accounts, run, curve))
                    continue;
                if (!drawn++)
                    write_heading(out, curve->shift);
                write_chart(out, accounts, curve);
            }
    ls_html(out, drawn ? "</div>\n</section>\n" : "<p class=\"aside\">No step has been logged yet.</p>\n");
}
