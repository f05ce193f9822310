/* Reports a run's figures to the trackers of --report-to. Nothing here can fail a run: a tracker that fails gives one
 * warning and is dropped. Every call takes NULL, and then does nothing. */
#pragma once

#include "base/settings.h"

typedef struct ls_tracked_run {
    const ls_settings *settings;
    const char *folder;
    const char *log_path, *id_path; /* these two are needed only while opening */
    json_t *record;                 /* of the experiment */
    int64_t total_steps, epoch_steps;
    void (*say)(void *listener, const char *line), (*warn)(void *listener, const char *line);
    void *listener;
} ls_tracked_run;

typedef struct ls_tracking ls_tracking;

/* NULL if there is no tracker. Each is given what the log already holds and it has not had. */
ls_tracking *ls_tracking_open(ls_tracked_run run);
/* A new line of the log: a step's or a validation's. It never waits. */
void ls_tracking_add(ls_tracking *tracking, json_t *line);
/* Nothing more will be known of this step than these scores. */
void ls_tracking_conclude(ls_tracking *tracking, int64_t step, json_t *scores);
/* Waits for --tracker-timeout at most. */
void ls_tracking_close(ls_tracking *tracking, bool failed);
