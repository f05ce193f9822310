#include "base/settings.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static int fold(char c)
{
    return c == '_' ? '-' : tolower((unsigned char)c);
}

bool ls_same_spelling(const char *a, const char *b, size_t length)
{
    size_t i = 0;
    while (i < length && a[i] && fold(a[i]) == fold(b[i]))
        i++;
    return i == length && !a[i];
}

const char *ls_find_in_list(const char *list, const char *word, size_t *length)
{
    for (; list && *list; list += *length + (list[*length] == '|')) {
        *length = strcspn(list, "|");
        if (ls_same_spelling(word, list, *length))
            return list;
    }
    return NULL;
}

const ls_entry *ls_settings_entry(const ls_settings *settings, const char *name)
{
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++)
        if (ls_same_spelling(name, entry->row.name, strlen(entry->row.name)))
            return entry;
    return NULL;
}

static ls_status replace_default(json_t **value, const ls_setting *row, const char *text)
{
    if (!text)
        return LS_OK;
    json_decref(*value);
    return ls_parse_value(value, row, text, row->name);
}

ls_status ls_settings_add_table(ls_settings *settings, const ls_setting *table)
{
    for (const ls_setting *row = table; row && row->name; row++) {
        ls_entry *entry = (ls_entry *)ls_settings_entry(settings, row->name);
        if (entry && entry->row.kind != LS_UPSTREAM) {
            entry->more_aliases = row->aliases ? row->aliases : entry->more_aliases;
            entry->row.fallback = row->fallback ? row->fallback : entry->row.fallback;
            entry->row.tiny = row->tiny ? row->tiny : entry->row.tiny;
            entry->row.help = row->help ? row->help : entry->row.help;
        } else if (entry || settings->count < LS_MAX_SETTINGS) {
            entry = entry ? entry : &settings->entries[settings->count++];
            entry->row = *row;
            entry->row.commands = row->commands ? row->commands : LS_FOR_TRAIN;
        } else {
            return LS_FAIL(LS_BAD_INPUT, "a recipe may have %d settings at most", LS_MAX_SETTINGS);
        }
        LS_TRY(replace_default(&entry->fallback, &entry->row, row->fallback));
        LS_TRY(replace_default(&entry->tiny, &entry->row, row->tiny));
    }
    return LS_OK;
}

/* Edit distance, in which a name that merely goes on from what was typed counts as close. */
static int distance(const char *typed, const char *name, size_t length)
{
    enum { LONGEST = 64 };
    int row[LONGEST + 1];
    const int n = (int)ls_min((int64_t)length, LONGEST);
    for (int j = 0; j <= n; j++)
        row[j] = 2 * j;
    int i = 0;
    for (; typed[i] && i < LONGEST; i++) {
        int diagonal = row[0];
        row[0] += 2;
        for (int j = 1; j <= n; j++) {
            const int replaced = diagonal + 2 * (fold(typed[i]) != fold(name[j - 1]));
            diagonal = row[j];
            row[j] = (int)ls_min(replaced, ls_min(row[j], row[j - 1]) + 2);
        }
    }
    return i >= 3 && i < n && row[i] == 0 ? 1 : row[n];
}

static int distance_to_list(const char *typed, const char *list)
{
    int nearest = INT32_MAX;
    for (size_t length; list && *list; list += length + (list[length] == '|')) {
        length = strcspn(list, "|");
        nearest = (int)ls_min(nearest, distance(typed, list, length));
    }
    return nearest;
}

ls_status ls_settings_find(ls_entry **out, ls_settings *settings, unsigned commands, const char *spelling,
                           const char *origin)
{
    const ls_entry *nearest = settings->entries, *elsewhere = NULL;
    int64_t least = INT32_MAX;
    for (ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        const int64_t apart = ls_min(
            distance_to_list(spelling, entry->row.name),
            ls_min(distance_to_list(spelling, entry->row.aliases), distance_to_list(spelling, entry->more_aliases)));
        const bool taken = entry->row.commands & commands;
        if (apart == 0 && !elsewhere) {
            *out = entry;
            if (taken)
                return LS_OK;
            elsewhere = entry;
        }
        if (taken && apart < least) {
            least = apart;
            nearest = entry;
        }
    }
    if (elsewhere) {
        const unsigned of = elsewhere->row.commands;
        const bool close = least <= 2; /* one letter */
        return LS_FAIL(LS_BAD_INPUT, "%s does not apply here; it is a setting of `%s`%s%s%s", origin,
                       of & LS_FOR_TRAIN     ? "train"
                       : of & LS_FOR_EVAL    ? "eval"
                       : of & LS_FOR_PREDICT ? "predict"
                                             : "verify",
                       close ? ". Did you mean --" : "", close ? nearest->row.name : "", close ? "?" : "");
    }
    return LS_FAIL(LS_BAD_INPUT, "unknown setting %s; did you mean --%s? --help lists them all", origin,
                   nearest->row.name);
}

ls_status ls_entry_assign(ls_entry *entry, const char *text, ls_source source, const char *origin)
{
    json_t *value;
    LS_TRY(ls_parse_value(&value, &entry->row, text, origin));
    const bool clash = source == entry->source && source != LS_FROM_CALLER && value != entry->value &&
                       !json_equal(value, entry->value);
    if (clash || source < entry->source) {
        json_decref(value);
        return clash ? LS_FAIL(LS_BAD_INPUT, "%s and %s %s give --%s two different values", entry->origin, origin, text,
                               entry->row.name)
                     : LS_OK;
    }
    json_decref(entry->value);
    entry->value = value;
    entry->source = source;
    snprintf(entry->origin, sizeof entry->origin, "%s %s", origin, text);
    return LS_OK;
}

void ls_entry_forget(ls_entry *entry, ls_source source)
{
    if (entry->source >= source)
        return;
    json_decref(entry->value);
    entry->value = NULL;
    entry->source = LS_FROM_DEFAULT;
}

ls_status ls_rewrite(ls_settings *settings, const char *name, json_t *value)
{
    ls_entry *entry = (ls_entry *)ls_settings_entry(settings, name);
    json_t **place = entry->source == LS_FROM_DEFAULT ? &entry->fallback : &entry->value;
    json_decref(*place);
    *place = value;
    return value ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status ls_set(ls_settings *settings, const char *name, const char *value)
{
    ls_entry *entry;
    LS_TRY(ls_settings_find(&entry, settings, ~0U, name, name));
    return ls_entry_assign(entry, value, LS_FROM_CALLER, name);
}

json_t *ls_entry_value(const ls_settings *settings, const ls_entry *entry)
{
    if (!entry || entry->source != LS_FROM_DEFAULT)
        return entry ? entry->value : NULL;
    return entry->row.tiny && ls_settings_entry(settings, "preset")->value ? entry->tiny : entry->fallback;
}

json_t *ls_structure(const ls_settings *settings, const char *name)
{
    return ls_entry_value(settings, ls_settings_entry(settings, name));
}

bool ls_is_given(const ls_settings *settings, const char *name)
{
    const ls_entry *entry = ls_settings_entry(settings, name);
    return entry && entry->source != LS_FROM_DEFAULT;
}

bool ls_is_set(const ls_settings *settings, const char *name)
{
    return ls_structure(settings, name) != NULL;
}

static bool length_is_steps(const ls_settings *settings)
{
    return ls_is_set(settings, "steps") &&
           ls_settings_entry(settings, "steps")->source >= ls_settings_entry(settings, "epochs")->source;
}

int64_t ls_total_steps(const ls_settings *settings, int64_t epoch_steps)
{
    return length_is_steps(settings) ? ls_integer(settings, "steps")
                                     : (int64_t)fmin(ceil(ls_real(settings, "epochs") * (double)epoch_steps), 0x1p62);
}

int64_t ls_integer(const ls_settings *settings, const char *name)
{
    const double number = ls_real(settings, name); /* --epochs may have a fraction */
    return fabs(number) <= 0x1p53 ? (int64_t)number : 0;
}

double ls_real(const ls_settings *settings, const char *name)
{
    return json_number_value(ls_structure(settings, name));
}

bool ls_switch(const ls_settings *settings, const char *name)
{
    const json_t *value = ls_structure(settings, name);
    return json_is_true(value);
}

const char *ls_text(const ls_settings *settings, const char *name)
{
    return json_string_value(ls_structure(settings, name));
}

bool ls_text_is(const ls_settings *settings, const char *name, const char *text)
{
    const char *value = ls_text(settings, name);
    return value && strcmp(value, text) == 0;
}
