/* `--a-b V`, `--a_b=V` and `-a_b V` are one flag. Neither argp nor getopt fits: they abbreviate, and we must not. */
#include <ctype.h>
#include <string.h>

#include "cli/cli.h"

typedef struct flag {
    char typed[128];   /* with its dashes */
    const char *name;  /* within `typed` */
    const char *value; /* after an equals sign */
} flag;

bool ls_is_flag(const char *word)
{
    return word[0] == '-' && isalpha((unsigned char)word[word[1] == '-' ? 2 : 1]);
}

static void split_flag(flag *f, const char *word)
{
    const size_t length = strcspn(word, "=");
    snprintf(f->typed, sizeof f->typed, "%.*s", (int)length, word);
    f->name = f->typed + strspn(f->typed, "-");
    f->value = word[length] ? word + length + 1 : NULL;
}

const char *ls_peek_flag(const char *name, int count, char *const *words)
{
    for (int i = 0; i < count; i++) {
        flag f;
        split_flag(&f, words[i]);
        if (ls_is_flag(words[i]) && ls_same_spelling(f.name, name, strlen(name)))
            return f.value ? f.value : i + 1 < count ? words[i + 1] : NULL;
    }
    return NULL;
}

/* A text may start with dashes, unless it is plainly the next flag. */
static bool is_value(const ls_settings *settings, const ls_entry *entry, const char *word)
{
    if (entry->row.type == LS_SWITCH)
        return ls_parse_truth(word) >= 0 || strcmp(word, "auto") == 0;
    return !ls_is_flag(word) ||
           (entry->row.type == LS_TEXT && (word[1] != '-' || !ls_settings_entry(settings, word + 2)));
}

ls_status ls_read_flags(ls_settings *settings, unsigned command, int count, char *const *words, json_t *configs)
{
    for (int i = 0; i < count; i++) {
        if (!ls_is_flag(words[i]))
            return LS_FAIL(LS_BAD_INPUT, "\"%s\" belongs to no flag; put quotes around a value that has spaces",
                           words[i]);
        flag f;
        ls_entry *entry;
        split_flag(&f, words[i]);
        LS_TRY(ls_settings_find(&entry, settings, command, f.name, f.typed));
        if (!f.value && i + 1 < count && is_value(settings, entry, words[i + 1]))
            f.value = words[++i];
        char joined[1024];
        if (f.value && entry->row.type == LS_WORDS) {
            snprintf(joined, sizeof joined, "%s", f.value);
            while (i + 1 < count && !ls_is_flag(words[i + 1]))
                snprintf(joined + strlen(joined), sizeof joined - strlen(joined), " %s", words[++i]);
            f.value = joined;
            if (strlen(joined) == sizeof joined - 1)
                return LS_FAIL(LS_BAD_INPUT, "%s takes a list of %zu bytes at most", f.typed, sizeof joined - 2);
        }
        if (!f.value && entry->row.type != LS_SWITCH)
            return LS_FAIL(LS_BAD_INPUT, "%s needs a value; for one that looks like a flag, write %s=VALUE", f.typed,
                           f.typed);
        LS_TRY(ls_entry_assign(entry, f.value ? f.value : "true", LS_FROM_FLAG, f.typed));
    }
    return ls_read_configs(settings, command, configs);
}
