/* Small SimCLR and MoCo models, by the setting `method`. The encoder is unit(out(norm(pool(tanh(hidden(x)))))). */
#pragma once

#include <lockstep.h>

enum { TWINS_INPUTS = 5, TWINS_HIDDEN = 6, TWINS_CODE = 4, TWINS_MOST_VIEWS = 256 };

#define TWINS_TEMPERATURE 0.2F
#define TWINS_MOMENTUM 0.75

extern const ls_recipe twins;

/* The row that a view repeats. */
void twins_row(int64_t index, int64_t view, float row[TWINS_INPUTS]);

/* What each position of the first two stages last held, and how many views they have been given. */
typedef struct twins_record {
    ls_sample seen[2][TWINS_MOST_VIEWS];
    _Atomic int64_t views[2];
} twins_record;

extern twins_record twins_log;
