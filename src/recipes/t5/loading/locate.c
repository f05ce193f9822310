/* Which files --data means. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/missed.h"
#include "base/settings.h"
#include "data/lines.h"
#include "data/roles.h"
#include "recipes/t5/loading/loading.h"

static const char *const wikitq_files[] = {[LS_TRAIN] = "random-split-1-train.tsv",
                                           [LS_VALID] = "random-split-1-dev.tsv",
                                           [LS_TEST] = "pristine-unseen-tables.tsv"};
static const char *const split_words[] = {[LS_TRAIN] = "training", [LS_VALID] = "validation", [LS_TEST] = "test"};
static const char *const split_settings[] = {[LS_TRAIN] = "data", [LS_VALID] = "valid-data", [LS_TEST] = "test-data"};

static ls_path path_of(const char *text)
{
    ls_path path;
    snprintf(path.text, sizeof path.text, "%s", text);
    return path;
}

static bool find_wikitq(t5_loading *l, const char *data)
{
    static const char *const places[] = {"", "data/", "wikitq/data/", "WikiTableQuestions/data/"};
    bool found = false;
    for (size_t i = 0; i < LS_COUNT(places) && !found; i++)
        for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
            char name[NAME_MAX + 1];
            snprintf(name, sizeof name, "%s%s", places[i], wikitq_files[split]);
            const ls_path path = ls_path_join(data, name);
            if (ls_exists(path.text)) {
                l->files[split] = path;
                found = true;
            }
        }
    return found;
}

static int is_data(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');
    return *entry->d_name != '.' && ending && ls_find_in_list("jsonl|json|ndjson|csv|tsv", ending + 1, &(size_t){0});
}

static ls_status take(t5_loading *l, ls_split split, const char *folder, const char *name)
{
    if (*l->files[split].text)
        return LS_FAIL(LS_BAD_INPUT, "both %s and %s could be the %s file; name one of them with --%s",
                       l->files[split].text, name, split_words[split], split_settings[split]);
    l->files[split] = strcmp(folder, ".") == 0 ? path_of(name) : ls_path_join(folder, name);
    return LS_OK;
}

/* With `like`, only the held-out files whose names are otherwise the same. */
static ls_status search(t5_loading *l, const char *folder, const ls_file_role *like)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_data, alphasort);
    if (count < 0) {
        ls_note_missed(folder);
        return like ? LS_OK : LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", folder, strerror(errno));
    }
    ls_status status = LS_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const ls_file_role role = ls_role_of(name);
        const int split = role.split == LS_NO_SPLIT && count == 1 ? LS_TRAIN : role.split;
        const bool named = split > LS_TRAIN && ls_is_set(l->settings, split_settings[split]);
        const bool wanted = like ? split > LS_TRAIN && strcasecmp(role.rest, like->rest) == 0 : split != LS_NO_SPLIT;
        if (status == LS_OK && wanted && !named)
            status = take(l, (ls_split)split, folder, name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static ls_status search_folder(t5_loading *l, const char *data)
{
    const bool is_wikitq = find_wikitq(l, data);
    if (!is_wikitq)
        LS_TRY(search(l, data, NULL));
    if (l->predicting) {
        const ls_split last = *l->files[LS_TEST].text ? LS_TEST : *l->files[LS_VALID].text ? LS_VALID : LS_TRAIN;
        l->files[LS_TRAIN] = l->files[last];
        *l->files[LS_VALID].text = *l->files[LS_TEST].text = '\0';
    }
    if (*l->files[LS_TRAIN].text)
        return LS_OK;
    if (is_wikitq)
        return LS_FAIL(LS_BAD_INPUT, "%s lacks the training split, data/%s. " T5_WIKITQ_SOURCE, data,
                       wikitq_files[LS_TRAIN]);
    return LS_FAIL(LS_BAD_INPUT,
                   "%s holds no file such as train.jsonl, train.csv or train.tsv, and no data/%s. Name a file of your "
                   "own with --data. " T5_WIKITQ_SOURCE,
                   data, wikitq_files[LS_TRAIN]);
}

static ls_status search_beside(t5_loading *l, const char *data)
{
    const ls_file_role role = ls_role_of(basename(data));
    const ls_path folder = ls_path_parent(data), test = ls_path_join(folder.text, wikitq_files[LS_TEST]);
    l->files[LS_TRAIN] = path_of(data);
    if (role.split != LS_TRAIN || l->predicting)
        return LS_OK;
    LS_TRY(search(l, folder.text, &role));
    LS_TRY(ls_check_file(data));
    if (!*l->files[LS_TEST].text && ls_exists(test.text) && t5_has_questions(l, data))
        l->files[LS_TEST] = test;
    return LS_OK;
}

ls_status t5_locate(t5_loading *l)
{
    const char *data = ls_text(l->settings, "data");
    if (!data)
        return LS_FAIL(LS_BAD_INPUT, "name the data with --data: a file or folder of JSON Lines, CSV or TSV, or "
                                     "WikiTableQuestions. " T5_WIKITQ_SOURCE);
    if (!ls_exists(data))
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s%s", data, strerror(errno),
                       strchr(basename(data), '.') ? "" : ". " T5_WIKITQ_SOURCE);
    LS_TRY(ls_is_folder(data) ? search_folder(l, data) : search_beside(l, data));
    l->alone = true;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        if (split > LS_TRAIN && !l->predicting && ls_is_set(l->settings, split_settings[split]))
            l->files[split] = path_of(ls_text(l->settings, split_settings[split]));
        if (*l->files[split].text)
            LS_TRY(ls_check_file(l->files[split].text));
        l->alone &= split == LS_TRAIN || !*l->files[split].text;
    }
    return LS_OK;
}

void t5_note_missing_splits(const t5_loading *l)
{
    static const char *const outcomes[] = {
        [LS_VALID] = "--val-frac of the training examples validates", [LS_TEST] = "there will be no test scores"};
    const bool is_wikitq = strcmp(basename(l->files[LS_TRAIN].text), wikitq_files[LS_TRAIN]) == 0;
    for (ls_split split = LS_VALID; split <= LS_TEST; split++)
        if (!*l->files[split].text && is_wikitq)
            ls_say(l->settings, "Notice: the %s split, data/%s, is missing, so %s. " T5_WIKITQ_SOURCE ".",
                   split_words[split], wikitq_files[split], outcomes[split]);
        else if (!*l->files[split].text && split == LS_TEST)
            ls_say(l->settings, "Notice: there is no test file, so %s. Name one with --test-data.", outcomes[split]);
    if (*l->files[LS_VALID].text && ls_real(l->settings, "val-frac") > 0 && ls_is_given(l->settings, "val-frac"))
        ls_say(l->settings, "Notice: --val-frac has no effect, since %s validates.", l->files[LS_VALID].text);
}
