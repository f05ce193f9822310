/* The learning rate of each step. */
#pragma once

#include "base/error.h"
#include "lockstep/settings.h"

enum { LS_MAX_MILESTONES = 32 };

typedef struct ls_schedule {
    enum { LS_STEADY, LS_LINEAR, LS_COSINE } fall;
    bool by_epoch, at_end;
    double first, peak, last, decay;
    int64_t warmup, total_steps, epoch_steps, decay_epochs;
    int64_t milestones[LS_MAX_MILESTONES];
    int milestone_count;
} ls_schedule;

ls_status ls_schedule_read(ls_schedule *schedule, const ls_settings *settings, int64_t total_steps,
                           int64_t epoch_steps);
double ls_learning_rate(const ls_schedule *schedule, int64_t step);
