/* The store behind ls_settings: a merged table, and for each row the value from its strongest source. */
#pragma once

#include <jansson.h>

#include "base/common.h"
#include "lockstep/settings.h"

enum { LS_MAX_SETTINGS = 384, LS_MAX_CONFIG_FILES = 16 };

typedef enum ls_source {
    LS_FROM_DEFAULT,
    LS_FROM_RUN,
    LS_FROM_FILE, /* the first; each later file is one stronger */
    LS_FROM_FLAG = LS_FROM_FILE + LS_MAX_CONFIG_FILES,
    LS_FROM_CALLER,
} ls_source;

typedef struct ls_entry {
    ls_setting row;
    const char *more_aliases; /* the recipe's, for a common setting */
    json_t *fallback, *tiny, *value;
    ls_source source;
    char origin[256]; /* how the user gave it, for messages */
} ls_entry;

struct ls_settings {
    const struct ls_recipe *recipe;
    const char *program; /* how the user starts it, for the commands that we suggest */
    int count;
    ls_entry entries[LS_MAX_SETTINGS];
};

ls_status ls_settings_add_table(ls_settings *settings, const ls_setting *table);
ls_status ls_settings_copy(ls_settings **out, const ls_settings *settings);

/* Finds a setting that one of `commands` takes, by any spelling; otherwise fails with the nearest one.
 * `origin` is the name as the user would recognise it. */
ls_status ls_settings_find(ls_entry **out, ls_settings *settings, unsigned commands, const char *spelling,
                           const char *origin);
/* A weaker source than the present one is checked and dropped. The same source must agree with itself. */
ls_status ls_entry_assign(ls_entry *entry, const char *text, ls_source source, const char *origin);

/* Goes back to the default, unless the present source is as strong as this one. */
void ls_entry_forget(ls_entry *entry, ls_source source);
/* Puts the canonical form of a value, which it takes over, in the place of the one given or of the default. */
ls_status ls_rewrite(ls_settings *settings, const char *name, json_t *value);

const ls_entry *ls_settings_entry(const ls_settings *settings, const char *name);
/* NULL if it is unset. */
json_t *ls_entry_value(const ls_settings *settings, const ls_entry *entry);
/* Borrowed. NULL if it is unset; None and ~ are JSON's null. */
json_t *ls_structure(const ls_settings *settings, const char *name);
bool ls_text_is(const ls_settings *settings, const char *name, const char *text);
/* --steps, or --epochs rounded up to whole steps. A flag's --epochs beats a file's steps. */
int64_t ls_total_steps(const ls_settings *settings, int64_t epoch_steps);

/* Compares without regard to letter case, and takes _ for -. `length` is that of `b`. */
bool ls_same_spelling(const char *a, const char *b, size_t length);

/* Reads a value as the row's type. Gives NULL for "auto" where the row allows it. */
ls_status ls_parse_value(json_t **out, const ls_setting *row, const char *text, const char *origin);
/* The text that ls_parse_value reads as `value`. The caller frees it; NULL when out of memory. */
char *ls_value_text(const ls_setting *row, const json_t *value);
/* In any locale. NaN if the text does not start with a finite number. `rest` skips the spaces after it. */
double ls_leading_number(const char *text, const char **rest);
/* 1 for a word like "yes", 0 for one like "no", and -1 for any other. */
int ls_parse_truth(const char *text);
/* The item of a list like "a|b|c" that is spelt as `word`, with its length; or NULL. */
const char *ls_find_in_list(const char *list, const char *word, size_t *length);
