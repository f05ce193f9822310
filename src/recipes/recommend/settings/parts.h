/* The parts of rec_translate. */
#pragma once

#include "base/upstream.h"
#include "recipes/recommend/settings.h"

ls_status rec_translate_data(ls_settings *settings, rec_kind kind);
ls_status rec_translate_evaluation(ls_settings *settings, rec_kind kind);
ls_status rec_translate_placement(ls_settings *settings);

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
