/* The command line's parts. */
#pragma once

#include "base/files.h"
#include "base/settings.h"
#include "lockstep/run.h"

/* flags.c: reads the flags of one command, and then the files that they name. */
ls_status ls_read_flags(ls_settings *settings, unsigned command, int count, char *const *words, json_t *configs);
bool ls_is_flag(const char *word);
/* The value of one flag, before there is a table to read them all by; or NULL. */
const char *ls_peek_flag(const char *name, int count, char *const *words);

/* config.c: `configs` is an object that keeps each file once it is read, since a pipe cannot be read twice. */
ls_status ls_read_configs(ls_settings *settings, unsigned command, json_t *configs);
/* The last value of `model` in the files that the flags name, before the recipe is known. `configs` owns it. */
ls_status ls_peek_config_model(const char **model, int count, char *const *words, json_t *configs);

/* flag_file.c: a file with a flag on each line. It changes `text`, and appends pairs as config.c keeps them. */
bool ls_is_flag_file(const char *path, const char *text);
ls_status ls_read_flag_file(json_t *pairs, const char *path, char *text);

/* output.c */
typedef ls_status ls_printer(const void *context, FILE *out);
/* To a file, which is replaced only by a whole one; or to a device, or with "-" to stdout. */
ls_status ls_print_to(const char *path, ls_printer *print, const void *context);
bool ls_names_file(const char *path);
/* Refuses a file of the run's, or of its data. */
ls_status ls_spare_run(const char *flag, const char *path, const char *run);
ls_status ls_predict_to(const char *path, const char *run, const ls_settings *settings);
/* Refuses a file for --predictions that cannot be written, or that is an input. */
ls_status ls_check_predictions(const char *run, const ls_settings *settings);

/* devices.c */
ls_status ls_print_devices(bool json);
