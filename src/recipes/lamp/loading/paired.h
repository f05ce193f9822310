/* A file of inputs and its file of labels, read side by side. */
#pragma once

#include "recipes/lamp/loading/loading.h"

#define LAMP_UNKNOWN_WORD "<unk>"

typedef struct lamp_pair {
    const lamp_schema *schema;
    ls_lines inputs, labels; /* ready for ls_next_word */
    bool labelled, drops_empty;
    int64_t dropped;
} lamp_pair;

/* Close it even if this fails. */
ls_status lamp_pair_open(lamp_pair *pair, const lamp_loading *l, ls_split split);
ls_status lamp_pair_next(lamp_pair *pair, bool *found);
void lamp_pair_close(lamp_pair *pair);
