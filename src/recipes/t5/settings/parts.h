/* The parts of t5_translate. */
#pragma once

#include "base/upstream.h"
#include "recipes/t5/t5.h"

#define T5_CHOOSING_GPUS "--workers 2 or --device cuda:2 chooses GPUs"
#define T5_NEVER 2147483647.0 /* as a count of steps between two things */

/* cfg.c: gives what --cfg says to the settings that have no value yet. */
ls_status t5_apply_cfg(ls_settings *settings);
/* optimiser.c */
ls_status t5_translate_optimiser(ls_settings *settings);
/* phases.c: what is done, from which checkpoint, and which weights are kept. */
ls_status t5_translate_phases(ls_settings *settings);

static inline bool t5_is_among(const char *word, const char *list)
{
    size_t length;
    return word && ls_find_in_list(list, word, &length);
}
