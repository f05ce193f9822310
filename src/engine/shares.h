/* Dividing grains among members of unequal speed: the workers of a process, or the ranks of a run. */
#pragma once

#include "base/memory.h"

typedef struct ls_member {
    double weight;        /* what its share follows */
    double speed;         /* as last measured, on the same scale */
    double work, seconds; /* since the last review */
    double rate;          /* work in a second, lately; known before any review */
    bool idled;           /* in the last period */
} ls_member;

typedef struct ls_shares {
    ls_member *members;
    int count, reviews;
    int64_t *bounds, grains; /* the latest division */
} ls_shares;

/* With room for `most` members. */
ls_status ls_shares_open(ls_shares *shares, ls_arena *arena, int most);
/* Starts again, with equal weights unless the caller then sets others. */
void ls_shares_reset(ls_shares *shares, int count);

/* Member m gets the grains from bounds[m] to before bounds[m + 1], so that the last to finish does so as soon as it
 * can. Valid until the next call. */
const int64_t *ls_shares_divide(ls_shares *shares, int64_t grains);

static inline void ls_shares_note(ls_shares *shares, int member, double work, double seconds)
{
    ls_member *m = &shares->members[member];
    m->work += work;
    m->seconds += seconds;
    if (work > 0 && seconds > 0)
        m->rate += (work / seconds - m->rate) / 4;
}

/* Whether the speeds noted so far call for another division of `grains`. Until ls_shares_adopt, nothing changes. */
bool ls_shares_review(ls_shares *shares, int64_t grains);
void ls_shares_adopt(ls_shares *shares);
