/* Applies the search to a training run, between its steps. All ranks make each call. */
#pragma once

#include "planner/lineups.h"
#include "planner/words.h"

typedef struct ls_steering {
    /* Phases may suit different lineups, but a move between cards is dear, so the first chooses those for all. */
    ls_search searches[LS_MAX_PHASES];
    bool begun;
    ls_lineup in_force, logged;
    int said_width;
    ls_lineup advised_on;
    ls_timing total; /* of its steps */
    bool advised, choice_due;
    double most_seconds; /* the shortest --max-time of any rank */
    double elapsed, next_word_on_choice, next_word_on_shares;
} ls_steering;

typedef struct ls_finding {
    ls_sentence words; /* may be empty */
    bool aloud;        /* or only for the log */
} ls_finding;

/* What a step has brought to light. */
typedef struct ls_news {
    ls_finding choice, shares, warning;
} ls_news;

/* Once the job has started, and again after each move. */
void ls_steering_start(ls_steering *steering, ls_job *job);
/* How many cards each process should move to before the next step; 0 to stay. */
int ls_steering_move(const ls_steering *steering);
/* Before a step of that phase. */
ls_status ls_steer(ls_steering *steering, ls_job *job, int phase);
/* Before work that is not timed, which should not suffer from a trial. */
ls_status ls_steer_to_best(ls_steering *steering, ls_job *job);

typedef struct ls_step_report {
    ls_timing timing;
    int phase;
    double steps_left;
    ls_carried carried;
    int64_t samples;
} ls_step_report;

ls_status ls_steering_observe(ls_steering *steering, ls_job *job, const ls_step_report *step, ls_news *news);
