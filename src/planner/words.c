#include "planner/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define WORTH_A_WARNING 0.9
#define WORTH_NAMING 0.2 /* of a step */
#define HALF 0.5

__attribute__((format(printf, 2, 3))) static void add(ls_sentence *s, const char *format, ...)
{
    const size_t used = strlen(s->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->text + used, sizeof s->text - used, format, arguments);
    va_end(arguments);
}

ls_sentence ls_describe_seconds(double seconds)
{
    ls_sentence s = {""};
    const int64_t whole = (int64_t)(seconds + 0.5);
    if (seconds < 0.9995)
        add(&s, seconds < 1e-4 ? "%.3f ms" : "%.3g ms", seconds * 1000);
    else if (seconds < 99.5)
        add(&s, "%.3g s", seconds);
    else
        add(&s, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
    return s;
}

static double overhead(ls_timing t)
{
    return (t.exchange > t.waiting ? t.exchange : t.waiting) / t.seconds;
}

static void add_overhead(ls_sentence *s, ls_timing t)
{
    add(s, "%.0f%% of its time %s", 100 * overhead(t),
        t.exchange > t.waiting ? "exchanging gradients" : "waiting for the slowest worker");
}

static void add_count(ls_sentence *s, int used, int offered, const char *unit)
{
    if (used < offered)
        add(s, "%d of %d %ss", used, offered, unit);
    else if (used > 2)
        add(s, "all %d %ss", used, unit);
    else
        add(s, used == 2 ? "both %ss" : "1 %s", unit);
}

static void add_crew(ls_sentence *s, ls_lineup lineup)
{
    add(s, "%d worker%s x %d thread%s", lineup.workers, ls_plural(lineup.workers), lineup.threads,
        ls_plural(lineup.threads));
}

static bool tried_fewer_cards(const ls_search *search)
{
    for (int i = 0; i < search->tried_count; i++)
        if (search->tried[i].cards < search->best.cards)
            return true;
    return false;
}

ls_sentence ls_explain_choice(const ls_search *search, int64_t micro_batch)
{
    const ls_lineup best = search->best, start = search->offer.start;
    const int used = ls_lineup_width(best), tried = ls_lineup_width(start);
    ls_sentence s = {"Using "};
    add_count(&s, used, best.cards ? start.cards : (int)ls_max(search->offer.cores, used), best.cards ? "GPU" : "core");
    add(&s, "%s", search->offer.processes > 1 ? " in each MPI rank" : "");
    if (!best.cards && used > 1) {
        add(&s, ", as ");
        add_crew(&s, best);
    }
    if (best.halvings)
        add(&s, ", %ld sample%s at a time", micro_batch, ls_plural(micro_batch));
    if (ls_same_lineup(best, start)) {
        if (ls_lineup_workers(best) * search->offer.processes > 1) {
            add(&s, ": a step spends ");
            add_overhead(&s, search->standard);
        }
        add(&s, ".");
        if (best.cards > 1 && !search->offer.cards_fixed && overhead(search->standard) > HALF &&
            !tried_fewer_cards(search))
            add(&s, " The run is too short to pay for trying fewer.");
        return s;
    }
    add(&s, ": with ");
    if (used != tried)
        add(&s, "%d", tried);
    else if (best.workers != start.workers)
        add_crew(&s, start);
    else
        add(&s, "the usual micro-batch");
    if (used < tried && overhead(search->widest) > WORTH_NAMING) {
        add(&s, ", a step would spend ");
        add_overhead(&s, search->widest);
    } else if (search->widest_ratio > 1.005) {
        add(&s, ", a step would take %.0f%% longer", 100 * (search->widest_ratio - 1));
    } else {
        add(&s, ", a step would be no faster");
    }
    add(&s, ".");
    return s;
}

ls_sentence ls_advise_fewer(ls_timing measured, const ls_offer *offer, int64_t count, const char *what)
{
    ls_sentence s = {""};
    int64_t best = 0;
    double lowest = WORTH_A_WARNING;
    for (int64_t fewer = 1; fewer < count; fewer++) {
        const double ratio = offer->start.cards ? ls_expected_ratio_on_cards(measured, offer->grains, count, fewer)
                                                : ls_expected_ratio(measured, offer->grains, count, 1, fewer, 1);
        best = ratio < lowest ? fewer : best;
        lowest = ratio < lowest ? ratio : lowest;
    }
    if (!best)
        return s;
    const double step = measured.seconds / measured.steps;
    add(&s, "fewer %ss would be faster. With %ld, a step takes %s and spends ", what, count,
        ls_describe_seconds(step).text);
    add_overhead(&s, measured);
    add(&s, "; with %ld it should take about %s.", best, ls_describe_seconds(step * lowest).text);
    return s;
}

ls_sentence ls_describe_batch(int64_t samples, ls_cut cut)
{
    const int64_t last = cut.items - ls_cut_at(cut, cut.grains - 1);
    char views[48] = "", joined[48] = "";
    if (cut.items != samples)
        snprintf(views, sizeof views, " = %ld views", cut.items);
    if (last > cut.grain && cut.grains > 1)
        snprintf(joined, sizeof joined, ", the last of %ld", last);
    ls_sentence words;
    snprintf(words.text, sizeof words.text, "global batch %ld%s = %ld grain%s of %s%ld%s", samples, views, cut.grains,
             ls_plural(cut.grains), last < cut.grain ? "up to " : "",
             cut.grains > 1 ? cut.grain : ls_max(last, cut.grain), joined);
    return words;
}
