/* The command line's parts. */
#pragma once

#include "base/files.h"
#include "base/settings.h"
#include "lockstep/run.h"

/* flags.c: reads the flags of one command, and then the file that --config names. */
ls_status ls_read_flags(ls_settings *settings, unsigned command, int count, char *const *words);
bool ls_is_flag(const char *word);
/* The value of one flag, before there is a table to read them all by; or NULL. */
const char *ls_peek_flag(const char *name, int count, char *const *words);

/* config.c */
ls_status ls_read_config(ls_settings *settings, unsigned command, const char *path);

/* The value of `model` in that file, if it has one, read before the recipe is known. */
ls_status ls_peek_config_model(ls_path *model, const char *path);

/* signals.c */
ls_status ls_train_until_signal(ls_result **out, const ls_settings *settings);

/* output.c: `predict --out`. A file is replaced only by a whole answer. */
ls_status ls_predict_to(const char *path, const char *run, const ls_settings *settings);

/* help.c */
void ls_print_recipes(const ls_recipe *const *recipes);
void ls_print_settings(const ls_settings *settings, unsigned command);

/* devices.c */
ls_status ls_print_devices(bool json);
