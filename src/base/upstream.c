#include "base/upstream.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

ls_status ls_derive(ls_settings *settings, const char *ours, const char *value, const char *theirs)
{
    const ls_entry *given = ls_settings_entry(settings, theirs);
    char origin[sizeof given->origin];
    snprintf(origin, sizeof origin, "%s, which means", given->origin);
    return ls_entry_assign((ls_entry *)ls_settings_entry(settings, ours), value, given->source, origin);
}

ls_status ls_derive_number(ls_settings *settings, const char *ours, double value, const char *theirs)
{
    json_t *number = value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
    char *text = ls_value_text(&(ls_setting){.type = LS_REAL}, number);
    const ls_status status = text ? ls_derive(settings, ours, text, theirs) : LS_OUT_OF_MEMORY();
    free(text);
    json_decref(number);
    return status;
}

static ls_status check_pinned(const ls_entry *entry)
{
    size_t length;
    char *text = ls_value_text(&(ls_setting){.type = LS_TEXT}, entry->value);
    const bool allowed = text && ls_find_in_list(entry->row.choices, text, &length);
    free(text);
    return allowed ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s cannot be honoured: %s", entry->origin, entry->row.help);
}

ls_status ls_check_upstream_keys(ls_idle_keys *idle, const ls_settings *settings)
{
    *idle->text = '\0';
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        if (entry->row.kind != LS_UPSTREAM || !entry->value)
            continue;
        if (entry->row.choices && entry->row.type != LS_CHOICE)
            LS_TRY(check_pinned(entry));
        const char *typed = entry->origin + strspn(entry->origin, "-");
        const size_t used = strlen(idle->text);
        if (!entry->row.help && !json_is_null(entry->value))
            snprintf(idle->text + used, sizeof idle->text - used, "%s%.*s", used ? ", " : "", (int)strcspn(typed, " "),
                     typed);
    }
    return LS_OK;
}
