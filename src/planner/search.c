#include "planner/search.h"

#include <math.h>
#include <stdlib.h>

#define BUDGET 0.02          /* of the run's time, for trials that lose */
#define FARTHEST_SIGHT 1200. /* seconds: a run may stop early, so it does not borrow against more */
#define WIN 0.97             /* a rival's time over the best's */
#define UNKNOWN 1.5          /* the ratio to budget for where the parts of a step say nothing */
#define UNCROWDED 0.9        /* the ratio to expect from giving up threads that got no core */
#define PROMISING 0.85
#define DRIFT 1.3
#define WINDOWS_IN_A_RUN 200
#define SHORTEST_WINDOW 0.002
#define LONGEST_WINDOW 0.25
#define WORK_PER_LOOK 200

enum { FIRST_STEPS = 2 }; /* the second makes the CUDA graphs, or gathers a tape's memory into one block */

/* How far from WIN the mean ratio must be to end a duel after each round. */
static const double doubt[] = {0.25, 0.1, 0.05, 0};

static double cost(ls_timing t)
{
    return t.seconds / t.work;
}

static double step_seconds(const ls_search *s)
{
    return s->elapsed / s->steps;
}

double ls_expected_ratio(ls_timing t, int64_t grains, int64_t from, int64_t from_threads, int64_t to,
                         int64_t to_threads)
{
    const double n = (double)from, k = (double)to;
    const double grain = (t.data + t.compute) * n / (double)grains; /* seconds, on one of the present workers */
    const double idle = grain * (double)ls_ceil_div(grains, from) - t.data - t.compute; /* for want of a grain */
    const double meeting =
        from == 1 ? 0 : t.exchange * (k - 1) / k * n / (n - 1) + fmax(t.waiting - idle, 0) * fmin((k - 1) / (n - 1), 1);
    const double passes = grain * (double)ls_ceil_div(grains, to) * (double)from_threads / (double)to_threads;
    return (passes + meeting + ls_update_seconds(t)) / t.seconds;
}

double ls_expected_ratio_on_cards(ls_timing t, int64_t grains, int64_t from, int64_t to)
{
    const double n = (double)from, k = (double)to, if_busy = ls_expected_ratio(t, grains, from, 1, to, 1);
    if (to >= from)
        return if_busy;
    const double if_idle = 1 - (t.waiting + t.exchange * (1 - (k - 1) / k * n / (n - 1))) / t.seconds;
    return sqrt(if_busy * fmax(if_idle, 0));
}

static double expected_ratio(const ls_search *s, ls_lineup rival)
{
    const int64_t processes = s->offer.processes;
    const bool as_wide = ls_lineup_width(rival) == ls_lineup_width(s->best);
    if (s->best.cards)
        return as_wide ? UNKNOWN
                       : ls_expected_ratio_on_cards(s->standard, s->offer.grains, processes * s->best.cards,
                                                    processes * rival.cards);
    const double ratio = ls_expected_ratio(s->standard, s->offer.grains, processes * s->best.workers, s->best.threads,
                                           processes * rival.workers, rival.threads);
    if (as_wide) /* threads divide work less well than the estimate has it */
        return ratio < PROMISING ? ratio : UNKNOWN;
    const double cores = s->standard.cpu / s->standard.seconds, width = ls_lineup_width(rival);
    const bool enough = cores > 0 && cores < width + 0.1 && width < ls_lineup_width(s->best);
    return enough ? fmin(ratio, UNCROWDED + 0.01 * rival.threads) : ratio; /* workers before threads */
}

static double window_seconds(const ls_search *s, double steps_left)
{
    return fmin(fmax((s->steps + steps_left) * step_seconds(s) / WINDOWS_IN_A_RUN, SHORTEST_WINDOW), LONGEST_WINDOW);
}

static int warm_up_steps(const ls_search *s)
{
    return s->offer.start.cards || step_seconds(s) < LONGEST_WINDOW ? FIRST_STEPS : 0;
}

static void switch_to(ls_search *s, ls_lineup lineup)
{
    if (!ls_same_lineup(s->now, lineup))
        s->warm_up = warm_up_steps(s);
    s->lost += s->now.cards != lineup.cards ? s->standard.startup : 0;
    s->now = lineup;
}

static bool is_affordable(const ls_search *s, ls_lineup rival, double ratio, double steps_left)
{
    const double step = step_seconds(s), left = fmin(steps_left * step, FARTHEST_SIGHT);
    const double trial = fmax(window_seconds(s, steps_left), step) + 2 * warm_up_steps(s) * step;
    const double moves = rival.cards != s->best.cards ? 2 * s->standard.startup : 0;
    const double spare = BUDGET * (s->elapsed + left) - s->lost, loss = moves + fmax(ratio - 1, 0) * trial;
    return left > 2 * trial && spare >= 0 && (loss <= spare || (1 - ratio) * left > 2 * loss);
}

static bool was_tried(const ls_search *s, ls_lineup lineup)
{
    for (int i = 0; i < s->tried_count; i++)
        if (ls_same_lineup(s->tried[i], lineup))
            return true;
    return false;
}

/* The fewest cards or workers that leave none with more grains than on that many. */
static int trimmed(const ls_offer *offer, int count)
{
    const int64_t grains = ls_ceil_div(offer->grains, offer->processes);
    while (count > 1 && ls_ceil_div(grains, count - 1) == ls_ceil_div(grains, count))
        count--;
    return count;
}

static int list_neighbours(const ls_search *s, ls_lineup *out)
{
    const ls_lineup b = s->best, start = s->offer.start;
    const int w = b.workers, t = b.threads, half = (w + 1) / 2, twice = (int)ls_min(2 * w, start.workers);
    const int all = s->offer.cores, more = trimmed(&s->offer, twice);
    const ls_lineup crews[] = {
        {0, half, all / half}, {0, more, all / more},     {0, half, t}, {0, w, t / 2}, {0, twice, t}, {0, w, all / w},
        {0, w - 1, t},         {0, w + 1, all / (w + 1)}, {0, 1, 1}};
    int count = 0;
    out[count++] = start;
    for (size_t i = 0; !b.cards && i < LS_COUNT(crews); i++)
        out[count++] = (ls_lineup){0, crews[i].workers, crews[i].threads, b.halvings};
    for (int cards = 1; cards <= start.cards; cards++)
        if (cards == 1 || cards == (b.cards + 1) / 2 || cards == 2 * b.cards || abs(cards - b.cards) == 1)
            out[count++] = (ls_lineup){trimmed(&s->offer, cards), 1, 1};
    static const int changes[] = {2, 1, -1};
    for (size_t i = 0; i < LS_COUNT(changes); i++)
        out[count++] = (ls_lineup){b.cards, w, t, b.halvings + changes[i]};
    return count;
}

/* Fewer cards each have more to do, so they can save no more than the exchange and the waiting. */
static void rule_out_fewer_cards(ls_search *s, int cards, ls_timing measured)
{
    if (cards && (measured.seconds - measured.exchange - measured.waiting) / measured.work > WIN * cost(s->standard))
        s->fewest_cards = (int)ls_max(s->fewest_cards, cards);
}

static void settle(ls_search *s, double steps_left)
{
    const double window = fmax(window_seconds(s, steps_left), step_seconds(s));
    s->settled = true;
    s->settled_cost = s->recent_cost = cost(s->standard);
    s->next_look = s->elapsed + WORK_PER_LOOK * fmax(s->lost - s->lost_before, window / 2);
    switch_to(s, s->best);
}

static void challenge(ls_search *s, double steps_left)
{
    ls_lineup neighbours[LS_MOST_RIVALS];
    const ls_lineup *rival = NULL;
    double lowest = INFINITY;
    rule_out_fewer_cards(s, s->best.cards, s->standard);
    const int count = s->tried_count < LS_MOST_RIVALS ? list_neighbours(s, neighbours) : 0;
    for (const ls_lineup *each = neighbours; each < neighbours + count; each++) {
        if (!ls_offer_allows(&s->offer, *each) || was_tried(s, *each) ||
            (each->cards < s->fewest_cards && each->cards != s->best.cards))
            continue;
        const double ratio = expected_ratio(s, *each);
        if (ratio < lowest && is_affordable(s, *each, ratio, steps_left)) {
            lowest = ratio;
            rival = each;
        }
    }
    if (!rival) {
        settle(s, steps_left);
        return;
    }
    s->tried[s->tried_count++] = *rival;
    s->rounds = 0;
    s->ratios = 0;
    switch_to(s, *rival);
}

static void judge_round(ls_search *s, ls_timing window, double steps_left)
{
    const ls_lineup rival = s->now;
    const double ratio = cost(window) / cost(s->standard);
    s->lost += fmax(1 - 1 / ratio, 0) * window.seconds;
    s->ratios += ratio;
    const double mean = s->ratios / ++s->rounds;
    /* A move between cards is dear and their times are steady, so one round decides. */
    const bool moved = rival.cards != s->best.cards;
    if (!moved && fabs(mean - WIN) < doubt[s->rounds - 1] && is_affordable(s, rival, mean, steps_left)) {
        switch_to(s, s->best);
        return;
    }
    /* One round on a CPU is not enough for a narrow win. */
    const bool wins = mean < WIN - (moved ? 0 : doubt[s->rounds - 1] / 2);
    s->rounds = 0;
    if (wins) {
        s->widest_ratio = ls_same_lineup(rival, s->offer.start) ? 1 : s->widest_ratio / mean;
        s->best = rival;
        s->standard = window;
        challenge(s, steps_left);
        return;
    }
    s->widest_ratio = ls_same_lineup(rival, s->offer.start) ? mean : s->widest_ratio;
    if (rival.cards < s->best.cards)
        rule_out_fewer_cards(s, rival.cards, window);
    if (moved) /* straight on to the next, since going back first would cost a move */
        challenge(s, steps_left);
    else
        switch_to(s, s->best);
}

static void begin_look(ls_search *s)
{
    s->settled = false;
    s->lost_before = s->lost;
    s->fewest_cards = s->rounds = 0;
    s->tried[0] = s->best;
    s->tried_count = 1;
}

/* Speed changes when another job comes or goes. If it had a core that we left alone, only a look can tell. */
static bool look_is_due(ls_search *s)
{
    s->recent_cost += (cost(s->standard) - s->recent_cost) / 3;
    return s->elapsed > s->next_look || s->recent_cost > DRIFT * s->settled_cost ||
           s->recent_cost * DRIFT < s->settled_cost;
}

void ls_search_begin(ls_search *s, ls_offer offer)
{
    *s = (ls_search){offer, offer.start, offer.start, .widest_ratio = 1, .warm_up = FIRST_STEPS};
    begin_look(s);
}

bool ls_search_observe(ls_search *s, ls_timing step, double steps_left)
{
    if (s->warm_up) {
        s->warm_up--;
        s->lost += s->standard.work > 0 ? fmax(step.seconds - cost(s->standard) * step.work, 0) : 0;
        return false;
    }
    s->steps++;
    s->elapsed += step.seconds;
    s->work += step.work;
    /* An epoch's short last step is mostly the update, so its time says little about its work. */
    if (step.work < s->work / s->steps / 2)
        return false;
    s->window = ls_timing_sum(s->window, step);
    if (s->window.seconds < window_seconds(s, steps_left))
        return false;
    const ls_timing window = s->window;
    s->window = (ls_timing){0};
    if (ls_same_lineup(s->now, s->offer.start))
        s->widest = window;
    if (!ls_same_lineup(s->now, s->best)) {
        judge_round(s, window, steps_left);
        return s->settled;
    }
    const double change = s->standard.work > 0 ? cost(window) / cost(s->standard) : 1;
    s->standard = window;
    if (s->settled && !look_is_due(s))
        return false;
    if (s->settled || fmax(change, 1 / change) > DRIFT * DRIFT) /* what this look has found no longer holds */
        begin_look(s);
    if (s->rounds)
        switch_to(s, s->tried[s->tried_count - 1]);
    else
        challenge(s, steps_left);
    return s->settled;
}

void ls_search_keep_cards(ls_search *s, int cards)
{
    s->offer.cards_fixed = cards;
    s->now = s->best = (ls_lineup){cards, 1, 1};
    s->warm_up = FIRST_STEPS;
    s->window = (ls_timing){0};
    begin_look(s);
}
