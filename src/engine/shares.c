#include "engine/shares.h"

#include <math.h>

#define SHORTEST_PERIOD 0.05 /* seconds: several of the system's time slices */
#define WORTH_A_CHANGE 1.03
#define RECOVERY 1.02 /* a member with no grain cannot be measured, so it is tried again in the end */

ls_status ls_shares_open(ls_shares *shares, ls_arena *arena, int most)
{
    *shares = (ls_shares){ls_arena_take(arena, most * (int64_t)sizeof(ls_member)),
                          .bounds = ls_arena_take(arena, (most + 1) * (int64_t)sizeof(int64_t))};
    if (!shares->members || !shares->bounds)
        return LS_OUT_OF_MEMORY();
    ls_shares_reset(shares, most);
    return LS_OK;
}

void ls_shares_reset(ls_shares *shares, int count)
{
    *shares = (ls_shares){shares->members, count, .bounds = shares->bounds, .grains = -1};
    for (int m = 0; m < count; m++)
        shares->members[m] = (ls_member){.weight = 1};
}

static double pace(const ls_member *member, bool measured)
{
    return measured ? member->speed : member->weight;
}

/* Leaves member m's count in bounds[m + 1]. */
static void count_grains(ls_shares *shares, int64_t grains, bool measured)
{
    const ls_member *members = shares->members;
    int64_t *counts = shares->bounds + 1, left = grains;
    double total = 0;
    bool equal = true;
    for (int m = 0; m < shares->count; m++) {
        total += pace(&members[m], measured);
        equal = equal && pace(&members[m], measured) == pace(members, measured);
    }
    for (int m = 0; m < shares->count; m++) {
        counts[m] = equal ? ls_ceil_div(left, shares->count - m)
                          : ls_min(left, (int64_t)((double)grains * pace(&members[m], measured) / total));
        left -= counts[m];
    }
    for (; left; left--) {
        int soonest = 0;
        for (int m = 1; m < shares->count; m++)
            if ((double)(counts[m] + 1) * pace(&members[soonest], measured) <
                (double)(counts[soonest] + 1) * pace(&members[m], measured))
                soonest = m;
        counts[soonest]++;
    }
    shares->grains = -1;
}

const int64_t *ls_shares_divide(ls_shares *shares, int64_t grains)
{
    if (shares->grains == grains)
        return shares->bounds;
    count_grains(shares, grains, false);
    shares->bounds[0] = 0;
    for (int m = 0; m < shares->count; m++)
        shares->bounds[m + 1] += shares->bounds[m];
    shares->grains = grains;
    return shares->bounds;
}

static double time_to_finish(ls_shares *shares, int64_t grains, bool measured)
{
    double longest = 0;
    count_grains(shares, grains, measured);
    for (int m = 0; m < shares->count; m++)
        longest = fmax(longest, (double)shares->bounds[m + 1] / shares->members[m].speed);
    return longest;
}

static bool was_timed(const ls_member *member)
{
    return member->work > 0 && member->seconds > 0;
}

/* Only the ratios count: what a unit of work costs changes from one phase to the next. */
static void measure_speeds(ls_shares *shares)
{
    ls_member *const end = shares->members + shares->count;
    double rates = 0, speeds = 0, fastest = 0;
    bool guessed = shares->reviews == 2;
    for (ls_member *member = shares->members; member < end; member++) {
        member->speed = member->speed > 0 ? member->speed : member->weight;
        rates += was_timed(member) ? member->work / member->seconds : 0;
        speeds += was_timed(member) ? member->speed : 0;
        guessed = guessed || (member->idled && was_timed(member));
    }
    const double trust = guessed ? 1 : 0.5;
    for (ls_member *member = shares->members; member < end; member++) {
        if (was_timed(member) && shares->reviews > 1) /* the first period is the warm-up */
            member->speed += trust * (member->work / member->seconds * speeds / rates - member->speed);
        fastest = fmax(fastest, member->speed);
    }
    for (ls_member *member = shares->members; member < end; member++) {
        member->idled = !was_timed(member);
        if (member->idled)
            member->speed = fmin(member->speed * RECOVERY, fastest);
        member->speed /= fastest;
        member->work = member->seconds = 0;
    }
}

bool ls_shares_review(ls_shares *shares, int64_t grains)
{
    double longest = 0;
    for (int m = 0; m < shares->count; m++)
        longest = fmax(longest, shares->members[m].seconds);
    if (longest < SHORTEST_PERIOD || shares->count == 1)
        return false;
    shares->reviews += shares->reviews < 3;
    measure_speeds(shares);
    return time_to_finish(shares, grains, false) > WORTH_A_CHANGE * time_to_finish(shares, grains, true);
}

void ls_shares_adopt(ls_shares *shares)
{
    for (int m = 0; m < shares->count; m++)
        shares->members[m].weight = shares->members[m].speed;
    shares->grains = -1;
}
