/* The learning rate of each step. */
#pragma once

#include "base/error.h"
#include "lockstep/settings.h"

enum { LS_MAX_MILESTONES = 32 };

typedef enum ls_fall { LS_STEADY, LS_LINEAR, LS_COSINE, LS_RESTARTING, LS_POLYNOMIAL, LS_BY_ROOT } ls_fall;

typedef struct ls_schedule {
    ls_fall fall;
    bool by_epoch, at_end;
    bool open_ended; /* no rate depends on the number of steps */
    double first, peak, last, decay, power;
    int64_t warmup, cycles, total_steps, epoch_steps, decay_epochs;
    int64_t milestones[LS_MAX_MILESTONES];
    int milestone_count;
} ls_schedule;

/* The one of --warmup, --warmup-ratio and --warmup-epochs that counts. */
const char *ls_warmup_setting(const ls_settings *settings);
ls_status ls_schedule_read(ls_schedule *schedule, const ls_settings *settings, int64_t total_steps,
                           int64_t epoch_steps);
double ls_learning_rate(const ls_schedule *schedule, int64_t step);
