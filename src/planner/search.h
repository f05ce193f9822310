/* The search for the fastest lineup, on a run's own steps: docs/planner.md. It reads no clock and touches no device,
 * so every rank takes the same decisions from the same timings. */
#pragma once

#include "engine/placement.h"
#include "engine/timing.h"

enum { LS_MOST_RIVALS = 48 };

typedef struct ls_search {
    ls_offer offer;
    ls_lineup now, best; /* `now` is for the next step */
    ls_timing standard;  /* the latest window of `best` */
    ls_timing widest;    /* and of the offer's start */
    double widest_ratio; /* its time over that of `best` */

    int warm_up; /* steps still to be left out */
    ls_timing window;
    double steps, elapsed, work; /* in all */
    double lost;                 /* seconds that trials have cost */

    bool settled;
    double settled_cost, recent_cost, next_look;

    /* Of the present look. */
    double lost_before;
    int fewest_cards;
    ls_lineup tried[LS_MOST_RIVALS]; /* the last is the rival */
    int tried_count, rounds;
    double ratios; /* their sum over the rounds */
} ls_search;

void ls_search_begin(ls_search *search, ls_offer offer);
/* Takes the timing of a step under `now`, which it may then change. Returns whether a look has just ended. */
bool ls_search_observe(ls_search *search, ls_timing step, double steps_left);
/* The cards of `now` could not be brought into use. The run stays on `cards`, for good. */
void ls_search_keep_cards(ls_search *search, int cards);

/* The time on `to` workers of that many threads over the time measured on `from`, if work divided perfectly. */
double ls_expected_ratio(ls_timing measured, int64_t grains, int64_t from, int64_t from_threads, int64_t to,
                         int64_t to_threads);
/* The same for cards. One with few rows is mostly idle, and may do twice as many in the same time. */
double ls_expected_ratio_on_cards(ls_timing measured, int64_t grains, int64_t from, int64_t to);
