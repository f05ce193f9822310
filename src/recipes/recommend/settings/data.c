/* Where the data is, which of it is read, and its filters. */
#include <string.h>

#include "base/files.h"
#include "data/table.h"
#include "recipes/recommend/intervals.h"
#include "recipes/recommend/settings/parts.h"

static void forget(ls_settings *settings, const char *name)
{
    ls_entry_forget((ls_entry *)ls_settings_entry(settings, name), LS_FROM_CALLER + 1);
}

/* RecBole's layout is PARENT/NAME/NAME.inter. */
static bool find_set(ls_path *out, const char *parent, const char *name)
{
    *out = ls_path_join(parent, name);
    if (!ls_exists(out->text))
        snprintf(out->text, sizeof out->text, "%s/%s.inter", parent, name);
    return ls_exists(out->text);
}

/* --data against --dataset and --data_path: the stronger source wins, and equals must agree. */
static ls_status name_data(ls_settings *settings)
{
    const ls_entry *own = ls_settings_entry(settings, "data"), *set = ls_settings_entry(settings, "dataset"),
                   *path = ls_settings_entry(settings, "data-path"), *rival = path->source > set->source ? path : set;
    const char *data = ls_text(settings, "data"), *parent = ls_text(settings, "data-path"),
               *name = ls_text(settings, "dataset");
    ls_path found;
    if (rival->source == LS_FROM_DEFAULT)
        return LS_OK;
    if (data && name && path->source < own->source) {
        if (find_set(&found, data, name))
            return ls_set(settings, "data", found.text);
        if (strcmp(ls_data_name(data).text, name) == 0)
            return LS_OK;
    }
    if (data && own->source > rival->source)
        return LS_OK;
    if (data && own->source == rival->source) {
        const bool agree = find_set(&found, parent, name ? name : ls_data_name(data).text) &&
                           (ls_same_file(found.text, data) || ls_same_file(found.text, ls_path_parent(data).text));
        return agree ? LS_OK
                     : LS_FAIL(LS_BAD_INPUT, "%s and %s name different data; give only one of them", own->origin,
                               rival->origin);
    }
    /* RecBole's default name is no guess at the data of a run, or at data that was named. */
    if (!name && (data || ls_settings_entry(settings, "seed")->source == LS_FROM_RUN))
        return LS_FAIL(LS_BAD_INPUT, "%s: say which data set in it with --dataset, or name the data with --data",
                       path->origin);
    name = name ? name : "ml-100k";
    if (find_set(&found, parent, name))
        return ls_set(settings, "data", found.text);
    return LS_FAIL(LS_BAD_INPUT,
                   "the data set %s is neither in %s nor at %s; name the folder that holds it with --data_path. "
                   "Nothing is downloaded: docs/recommenders.md says where to get the public ones",
                   name, ls_path_join(parent, name).text, found.text);
}

static bool lists(json_t *columns, const char *name)
{
    const json_t *column;
    for (size_t i = 0; (column = rec_member(columns, i)); i++)
        if (rec_is_word(column, "*") || rec_is_word(column, name))
            return true;
    return false;
}

static ls_status translate_columns(ls_settings *settings, rec_kind kind)
{
    json_t *load = ls_structure(settings, "load-col"), *unload = ls_structure(settings, "unload-col");
    if ((!rec_is_none(load) && !json_is_object(load)) || (!rec_is_none(unload) && !json_is_object(unload)))
        return LS_REFUSE(settings, rec_is_none(load) || json_is_object(load) ? "unload-col" : "load-col",
                         "it takes ~ or a map like {'inter': ['user_id', 'item_id', 'timestamp']}");
    static const char *const sides[][2] = {{"user", "load-users"}, {"item", "load-items"}};
    for (size_t i = 0; load && i < LS_COUNT(sides); i++) {
        const bool listed = json_is_null(load) || rec_member(json_object_get(load, sides[i][0]), 0);
        LS_TRY(ls_derive(settings, sides[i][1], listed ? "true" : "false", "load-col"));
    }
    const char *time = ls_text(settings, "time-field");
    if (json_is_object(load) && !lists(json_object_get(load, "inter"), time))
        LS_TRY(ls_derive(settings, "duplicates-by-time", "false", "load-col"));
    else if (lists(json_object_get(unload, "inter"), time))
        LS_TRY(ls_derive(settings, "duplicates-by-time", "false", "unload-col"));
    /* What cannot matter is not part of the experiment. */
    if (kind == REC_SEQUENTIAL || ls_text_is(settings, "rm-dup-inter", "none"))
        forget(settings, "duplicates-by-time");
    if (!ls_switch(settings, "load-users") && !ls_switch(settings, "load-items"))
        forget(settings, "filter-inter-by-user-or-item");
    const char *separator = ls_text(settings, "field-separator");
    if (separator && (ls_is_usual_separator(separator) || strcmp(separator, "\\t") == 0))
        forget(settings, "field-separator");
    return LS_OK;
}

static ls_status rewrite_value_filters(ls_settings *settings)
{
    json_t *given = ls_structure(settings, "val-interval"), *filter;
    if (!rec_is_none(given) && !json_is_object(given))
        return LS_REFUSE(settings, "val-interval", "it takes ~ or a map like {'rating': '[3,inf)'}");
    if (json_object_size(given) > REC_MAX_VALUE_FILTERS)
        return LS_REFUSE(settings, "val-interval", "it may name 16 columns at most");
    if (!json_object_size(given)) {
        forget(settings, "val-interval");
        return LS_OK;
    }
    json_t *filters = json_copy(given); /* the caller's settings share `given` */
    LS_TRY(ls_rewrite(settings, "val-interval", filters));
    const char *column;
    json_object_foreach (filters, column, filter) {
        rec_intervals intervals;
        if (json_is_array(filter))
            continue;
        if (!rec_parse_intervals(&intervals, filter))
            return LS_REFUSE(settings, "val-interval", "a column takes a list of values, or " REC_INTERVAL_FORM);
        if (json_object_set_new(filters, column, rec_intervals_text(&intervals)) != 0)
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

ls_status rec_translate_data(ls_settings *settings, rec_kind kind)
{
    static const char *const of_graph[] = {"head-entity-id-field", "relation-id-field",      "tail-entity-id-field",
                                           "entity-id-field",      "entity-kg-num-interval", "relation-kg-num-interval",
                                           "kg-reverse-r"};
    static const char *const counts[] = {"user-inter-num-interval", "item-inter-num-interval", "entity-kg-num-interval",
                                         "relation-kg-num-interval"};
    for (size_t i = 0; kind == REC_SEQUENTIAL && i < LS_COUNT(of_graph); i++)
        forget(settings, of_graph[i]);
    for (size_t i = 0; i < LS_COUNT(counts); i++) {
        rec_intervals intervals;
        if (json_is_null(ls_structure(settings, counts[i])))
            forget(settings, counts[i]);
        if (!rec_parse_intervals(&intervals, ls_structure(settings, counts[i])))
            return LS_REFUSE(settings, counts[i], "it takes " REC_INTERVAL_FORM);
        LS_TRY(ls_rewrite(settings, counts[i], rec_intervals_text(&intervals)));
    }
    LS_TRY(rewrite_value_filters(settings));
    LS_TRY(translate_columns(settings, kind));
    return name_data(settings);
}
