/* What timing.jsonl says of a run of any length, in a fixed space. */
#pragma once

#include "engine/timing.h"

enum { LS_TIME_BINS = 192, LS_MOST_STINTS = 24, LS_MOST_FINDINGS = 8 };

/* A step's parts come first, in the order in which they happen. */
typedef enum ls_time_part {
    LS_ON_DATA,
    LS_ON_COMPUTE,
    LS_ON_WAITING,
    LS_ON_EXCHANGE,
    LS_ON_UPDATE,
    LS_ON_STEPS, /* whose parts were not timed, as by lockstep.torch */
    LS_ON_VALIDATING,
    LS_ON_SAVING,
    LS_ON_THE_REST, /* starting, and whatever else lies between steps */
    LS_TIME_PARTS,
} ls_time_part;

typedef struct ls_time_spent {
    double on[LS_TIME_PARTS]; /* seconds */
} ls_time_spent;

/* What the lanes of a line stand for. */
typedef struct ls_lane_layout {
    int64_t members;
    bool ranks; /* and not workers */
} ls_lane_layout;

/* A stretch of one launch on one placement. */
typedef struct ls_stint {
    int64_t number; /* from 1 */
    bool launched;  /* and not chosen by the planner */
    char placement[160];
    const char *end; /* as the log has it, or "moved"; empty if it does not say */
    bool says_end;   /* its launch would have, given the chance */
    int64_t first_step, last_step;
    double steps, began, time; /* on the timeline, and since 1970; the second is 0 if unknown */
    ls_time_spent spent;
    ls_lane_layout layout;
    struct ls_stint_lane {
        ls_time_spent spent;
        double work;    /* its part of each step's, summed */
        int64_t member; /* that it last showed */
    } lanes[LS_MOST_LANES];
} ls_stint;

typedef struct ls_logged_finding {
    int64_t number, step; /* the first counts from 1 */
    char words[512];
} ls_logged_finding;

typedef struct ls_timeline {
    double seconds, bin_seconds; /* of all launches, end to end */
    /* The mean over all workers, and then each lane. */
    float bins[LS_TIME_BINS][1 + LS_MOST_LANES][LS_TIME_PARTS];
    ls_time_spent spent;
    ls_lane_layout widest;
    bool regrouped, mixed; /* at different times, a lane has stood for other groups; or for a worker and a rank */
    /* Past their limits, these two lists keep their first half and their latest entries. */
    ls_stint stints[LS_MOST_STINTS], longest;
    ls_logged_finding findings[LS_MOST_FINDINGS]; /* choices and warnings */
    ls_logged_finding shares;                     /* the latest, since there can be many */
    int stint_count, finding_count;
    double launch_steps, launch_step_seconds, samples_per_second, peak_mib; /* of the latest launch that took a step */
    char best[8];                                                           /* "highest", "lowest" or empty */
    int64_t damaged;                                                        /* lines that were passed over */
    char damage[LS_MESSAGE_SIZE];                                           /* the first */
} ls_timeline;

/* `timeline` starts as zero. Nothing depends on this log, so a damaged line is only noted. */
ls_status ls_timeline_read(ls_timeline *timeline, const char *run);

static inline int ls_lane_count(ls_lane_layout layout)
{
    return (int)ls_min(layout.members, LS_MOST_LANES);
}

/* Of the parts before `end`. */
static inline double ls_seconds_before(const ls_time_spent *spent, ls_time_part end)
{
    double sum = 0;
    for (ls_time_part part = 0; part < end; part++)
        sum += spent->on[part];
    return sum;
}
