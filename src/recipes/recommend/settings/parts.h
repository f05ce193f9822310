/* The parts of rec_translate. */
#pragma once

#include "recipes/recommend/settings.h"

ls_status rec_translate_data(ls_settings *settings, rec_kind kind);
ls_status rec_translate_evaluation(ls_settings *settings, rec_kind kind);
ls_status rec_translate_placement(ls_settings *settings);

/* Gives our setting a value as strongly as RecBole's key was given, so that a flag still beats a file. */
ls_status rec_derive(ls_settings *settings, const char *ours, const char *value, const char *key);

/* Fails with the setting as the user gave it, and then the reason. */
#define REC_REFUSE(settings, name, reason)                                                                             \
    LS_FAIL(LS_BAD_INPUT, "%s: %s", ls_settings_entry(settings, name)->origin, reason)

static inline bool rec_is_none(const json_t *value)
{
    return !value || json_is_null(value);
}

/* Whether it is a string among words like "a|b". */
static inline bool rec_is_word(const json_t *value, const char *words)
{
    size_t length;
    return json_is_string(value) && ls_find_in_list(words, json_string_value(value), &length);
}

/* A single value counts as a list of one. NULL past the end. */
static inline json_t *rec_member(json_t *list, size_t index)
{
    return json_is_array(list) ? json_array_get(list, index) : index ? NULL : list;
}

/* Whether it is a map with no key but those. */
bool rec_has_only(json_t *map, const char *keys);
