/* What metrics.jsonl says of a run. */
#pragma once

#include <jansson.h>

#include "report/curve.h"

enum { LS_MOST_CURVES = 100 };

typedef struct ls_history {
    ls_curve *curves[LS_MOST_CURVES];
    int curve_count;
    bool left_out;  /* some names were too many or too long */
    json_t *labels; /* the latest text under each name, which lockstep.torch can log */
    int64_t lines, step;
    char fingerprint[40];
    json_t *best;          /* the best validation's line, or NULL */
    const char *best_name; /* of the score that chose it */
    int64_t best_step, validated_step, misses;
} ls_history;

/* `best_metric` is spelt as in run.json. Free it even if this fails. */
ls_status ls_history_read(ls_history *history, const char *run, const char *best_metric, bool highest_is_best);
void ls_history_free(ls_history *history);

/* The curve that has the name, phase and kind of `like`, or NULL. */
ls_curve *ls_history_curve(const ls_history *history, const ls_curve *like);
