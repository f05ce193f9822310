/* Which split a file holds, and which rows validate if no file does. */
#pragma once

#include <limits.h>

#include "base/common.h"

enum { LS_NO_SPLIT = -1 };

typedef struct ls_file_role {
    int split;               /* an ls_split, or LS_NO_SPLIT */
    char rest[NAME_MAX + 1]; /* the name without the word that says so */
} ls_file_role;

/* By a word of the name, as in train.csv and random-split-1-dev.tsv. */
ls_file_role ls_role_of(const char *name);

typedef struct ls_holdout {
    int64_t rows, held;
    uint64_t seed;
} ls_holdout;

/* A share above 0 holds out one row at least, and never all. */
ls_holdout ls_hold_out(int64_t rows, double share, uint64_t seed);
bool ls_is_held_out(ls_holdout holdout, int64_t row);
