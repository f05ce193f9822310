/* Settings. One table drives flags, YAML keys, validation, --help and run.json. */
#ifndef LOCKSTEP_SETTINGS_H
#define LOCKSTEP_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "lockstep/status.h"

typedef enum ls_setting_type {
    LS_INTEGER,
    LS_REAL,
    LS_SWITCH,
    LS_CHOICE,
    LS_TEXT,
    LS_PATH,
    LS_BYTES,     /* 512MiB, 2G; read with ls_integer */
    LS_SECONDS,   /* 90, 30m, 1:30:00; read with ls_real */
    LS_STRUCTURE, /* lists and maps: YAML in a file, a Python literal in a flag */
    LS_WORDS,     /* some of `choices`, with commas or spaces between; read with ls_text, as "a|b" */
} ls_setting_type;

typedef enum ls_setting_kind {
    LS_EXPERIMENT, /* changes the result, and is recorded in run.json */
    LS_PLACEMENT,  /* where and how the work runs; never changes the result */
    LS_RUN,        /* paths, saving and output; never changes the result */
    LS_UPSTREAM,   /* another tool's key, for `translate`: not recorded, and --help only names it */
} ls_setting_kind;

enum { LS_FOR_TRAIN = 1, LS_FOR_EVAL = 2, LS_FOR_PREDICT = 4, LS_FOR_VERIFY = 8 };

/* A row of a recipe's table, which ends with {0}. A row named after a common setting, such as "batch", replaces that
 * setting's `fallback`, `tiny` and `help`, and adds to its spellings. One named after an LS_UPSTREAM row takes its
 * place. */
typedef struct ls_setting {
    const char *name; /* lower case, with hyphens */
    ls_setting_type type;
    ls_setting_kind kind;
    unsigned commands;    /* LS_FOR_* bits; 0 means train */
    const char *fallback; /* the default, as a user would type it; NULL or "auto" leaves the setting unset */
    const char *tiny;     /* the default under --preset tiny */
    double min, max;      /* inclusive; both 0 means unbounded */
    const char *choices;  /* "adam|adamw|sgd" */
    const char *aliases;  /* other spellings: "n_seqs|batch_size" */
    const char *help;
} ls_setting;

typedef struct ls_settings ls_settings;

/* `value` is checked and read as the flag's would be. */
LS_API ls_status ls_set(ls_settings *settings, const char *name, const char *value);

/* Whether it has more than its default. */
LS_API bool ls_is_given(const ls_settings *settings, const char *name);

/* An unset setting reads as 0, false or NULL. */
LS_API bool ls_is_set(const ls_settings *settings, const char *name);
LS_API int64_t ls_integer(const ls_settings *settings, const char *name);
LS_API double ls_real(const ls_settings *settings, const char *name);
LS_API bool ls_switch(const ls_settings *settings, const char *name);
LS_API const char *ls_text(const ls_settings *settings, const char *name);

#endif
