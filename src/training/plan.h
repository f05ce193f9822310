/* What `lockstep plan` finds. plan.c measures it, and forecast.c writes it out. */
#pragma once

#include "training/trainer.h"

enum { LS_MOST_FORECAST_ROWS = 40 };

typedef struct ls_forecast_row {
    ls_lineup lineup;
    int64_t workers, samples, micro_batch; /* the last two of the busiest worker */
    int64_t bytes;                         /* of one worker */
    ls_timing epoch;
} ls_forecast_row;

typedef struct ls_forecast {
    const char *recipe;
    char devices[1200];
    int64_t parameters, batch, epoch_steps, total_steps;
    ls_cut cut;
    int64_t grains;       /* of the stage that has most */
    int64_t shared_bytes; /* that a process's CPU workers have in common */
    int64_t places;       /* the cores, cards or workers asked for, over the whole run */
    ls_offer offer;
    ls_forecast_row rows[LS_MOST_FORECAST_ROWS];
    int count;
} ls_forecast;

/* Fills in all that comes before `offer`. */
void ls_forecast_opening(ls_forecast *forecast, const ls_trainer *trainer);
ls_status ls_forecast_print(const ls_forecast *forecast, FILE *out);
ls_status ls_forecast_json(const ls_forecast *forecast, FILE *out);
