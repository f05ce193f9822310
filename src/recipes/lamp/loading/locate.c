/* Which files --data means. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/missed.h"
#include "data/extreme.h"
#include "data/roles.h"
#include "recipes/lamp/loading/loading.h"

#define SMALL "small_"
#define PICKLE "train_valid_test.pt"
#define INPUTS "inputs.txt"
#define LABELS "labels.txt"

typedef struct folder {
    ls_path path;
    struct dirent **entries;
    int count;
} folder;

/* A folder that cannot be listed has no entries. */
static folder open_folder(ls_path path)
{
    folder f = {path};
    f.count = scandir(path.text, &f.entries, NULL, alphasort);
    if (f.count < 0)
        ls_note_missed(path.text);
    return f;
}

static void close_folder(folder *f)
{
    for (int i = 0; i < f->count; i++)
        free(f->entries[i]);
    free(f->entries);
}

static ls_path path_in(const folder *f, const char *name)
{
    ls_path path;
    snprintf(path.text, sizeof path.text, "%s", name);
    return strcmp(f->path.text, ".") == 0 ? path : ls_path_join(f->path.text, name);
}

/* Empty if it is not there in any letter case. */
static ls_path find_in(const folder *f, const char *name)
{
    const ls_path exact = path_in(f, name);
    for (int i = 0; i < f->count && !ls_exists(exact.text); i++)
        if (strcasecmp(f->entries[i]->d_name, name) == 0)
            return path_in(f, f->entries[i]->d_name);
    return ls_exists(exact.text) ? exact : (ls_path){""};
}

/* How long `name` is without that ending, or -1. */
static int before(const char *name, const char *ending)
{
    const int length = (int)strlen(name) - (int)strlen(ending);
    return length >= 0 && *name != '.' && strcasecmp(name + length, ending) == 0 ? length : -1;
}

static bool is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

static lamp_format format_by_content(const char *path)
{
    char start[1 << 16] = "";
    FILE *file = is_file(path) ? fopen(path, "re") : NULL;
    if (file) {
        start[fread(start, 1, sizeof start - 1, file)] = '\0';
        fclose(file);
    } else if (is_file(path)) {
        ls_note_missed(path);
    }
    if (strcasestr(start, "\n@attribute") || strcasestr(start, "\r@attribute"))
        return LAMP_ARFF;
    return ls_looks_extreme(start) ? LAMP_EXTREME : LAMP_NO_FORMAT;
}

static lamp_format format_by_name(const char *name)
{
    if (before(name, ".arff") >= 0)
        return LAMP_ARFF;
    if (before(name, ".csv") >= 0 || before(name, ".tsv") >= 0)
        return LAMP_CSV;
    return before(name, INPUTS) >= 0 ? LAMP_PAIRED : LAMP_NO_FORMAT;
}

static bool is_graph(const char *name)
{
    return strcasecmp(name, "tf_interactions.tsv") == 0 || (before(name, ".txt") >= 0 && strcasestr(name, "_adj"));
}

static bool is_small(const char *name)
{
    return strncasecmp(name, SMALL, strlen(SMALL)) == 0;
}

static lamp_format format_in_folder(const folder *f, const char *name)
{
    const lamp_format named = format_by_name(name);
    const ls_path path = path_in(f, name);
    if (is_graph(name) || !is_file(path.text))
        return LAMP_NO_FORMAT;
    return named == LAMP_NO_FORMAT && before(name, ".txt") >= 0 ? format_by_content(path.text) : named;
}

/* Lower is likelier to be what the user means. */
static int rank_of(const lamp_loading *l, const char *name, lamp_format format, const char *folder_name)
{
    const ls_file_role r = ls_role_of(name);
    const int wanted = l->purpose == LAMP_PREDICTING ? LS_TEST : LS_TRAIN;
    const int by_role = r.split == wanted ? 0 : r.split == LS_NO_SPLIT ? 1 : r.split == LS_TEST ? 2 : 3;
    const char *own = r.split == LS_NO_SPLIT ? name : r.rest;
    const size_t length = strlen(folder_name);
    const bool after_folder = strncasecmp(own, folder_name, length) == 0 &&
                              own + length + strspn(own + length, "-_./") == strrchr(own, '.') + 1;
    const bool other_size = is_small(name) != ls_switch(l->settings, "small");
    return ((other_size * 4 + by_role) * LAMP_NO_FORMAT + (int)format) * 2 + !after_folder;
}

static ls_status search_folder(const lamp_loading *l, const folder *f, const char **out)
{
    const ls_path folder_name = ls_data_name(f->path.text);
    const bool small = ls_switch(l->settings, "small");
    lamp_listing rivals = {0};
    int best = INT32_MAX;
    const char *chosen = NULL;
    for (int i = 0; i < f->count; i++) {
        const char *name = f->entries[i]->d_name;
        const lamp_format format = format_in_folder(f, name);
        const int rank = format == LAMP_NO_FORMAT ? -1 : rank_of(l, name, format, folder_name.text);
        if (rank < 0 || rank > best)
            continue;
        rivals = rank < best ? (lamp_listing){0} : rivals;
        lamp_list(&rivals, chosen = name);
        best = rank;
    }
    const ls_path pickle = find_in(f, small ? SMALL PICKLE : PICKLE);
    const bool doubtful = !chosen || is_small(chosen) != small ||
                          (format_by_name(chosen) == LAMP_CSV && ls_role_of(chosen).split == LS_NO_SPLIT &&
                           !ls_is_set(l->settings, "labels"));
    if (*pickle.text && doubtful)
        return lamp_refuse_pickle(pickle.text);
    if (small && l->purpose == LAMP_TRAINING && (!chosen || !is_small(chosen)))
        return LS_FAIL(LS_BAD_INPUT, "-small reads files such as " SMALL "train_" INPUTS ", and %s has none",
                       f->path.text);
    if (!chosen)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s holds no data: no .arff, .csv or .tsv file, no train_" INPUTS ", and no .txt file in the "
                       "Extreme Classification format. %s",
                       f->path.text,
                       *find_in(f, SMALL PICKLE).text
                           ? "For " SMALL PICKLE ", add -small"
                           : "Unpack any archive, and name the data set's own folder or file");
    if (rivals.count > 1)
        return LS_FAIL(LS_BAD_INPUT, "%s holds %s; name one of them with --data", f->path.text, rivals.text);
    if (l->purpose == LAMP_TRAINING && ls_role_of(chosen).split > LS_TRAIN)
        return LS_FAIL(LS_BAD_INPUT, "%s holds %s, but no file for training; to train on that one, name it with --data",
                       f->path.text, chosen);
    *out = chosen;
    return LS_OK;
}

static ls_status find_siblings(lamp_loading *l, const folder *f, const ls_file_role *train)
{
    for (int i = 0; i < f->count; i++) {
        const char *name = f->entries[i]->d_name;
        const ls_file_role r = ls_role_of(name);
        if (r.split <= LS_TRAIN || strcasecmp(r.rest, train->rest) != 0)
            continue;
        if (*l->files[r.split].text)
            return LS_FAIL(LS_BAD_INPUT, "both %s and %s could be the %s file; move one of them away",
                           l->files[r.split].text, name, r.split == LS_VALID ? "validation" : "test");
        l->files[r.split] = path_in(f, name);
        LS_TRY(ls_check_file(l->files[r.split].text));
        l->alone = false;
    }
    return LS_OK;
}

/* Bibtex_data.txt has bibtex_trSplit.txt and bibtex_tstSplit.txt. */
static ls_status find_row_numbers(lamp_loading *l, const folder *f, const char *data)
{
    static const char *const endings[] = {
        [LS_TRAIN] = "trSplit.txt", [LS_VALID] = "valSplit.txt", [LS_TEST] = "tstSplit.txt"};
    for (int i = 0; i < f->count; i++)
        for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
            const char *name = f->entries[i]->d_name;
            const int length = before(name, endings[split]);
            if (length >= 0 && strncasecmp(name, data, (size_t)ls_max(length - 1, 0)) == 0) {
                l->companions[split] = path_in(f, name);
                l->alone = false;
            }
        }
    if (!l->alone && !*l->companions[LS_TRAIN].text)
        return LS_FAIL(LS_BAD_INPUT, "%s has a list of held-out rows beside it, but no %s for the training rows",
                       l->files[LS_TRAIN].text, endings[LS_TRAIN]);
    return LS_OK;
}

static ls_status find_label_files(lamp_loading *l, const folder *f)
{
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        const char *inputs = basename(l->files[split].text);
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s" LABELS, before(inputs, INPUTS), inputs);
        if (*inputs && !*(l->companions[split] = find_in(f, name)).text)
            return LS_FAIL(LS_BAD_INPUT, "%s needs its labels beside it, in %s", l->files[split].text, name);
    }
    return LS_OK;
}

/* What the converter makes of a pickle; empty if it has not run. */
static ls_path converted(const lamp_loading *l, const folder *f, const char *pickle)
{
    const int prefix = before(pickle, PICKLE);
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%.*s%s%s_" INPUTS, prefix < 0 ? before(pickle, ".pt") : prefix, pickle,
             prefix < 0 ? "_" : "", l->purpose == LAMP_PREDICTING ? "test" : "train");
    return find_in(f, name);
}

static ls_status take_file(lamp_loading *l, const folder *f, const char *given)
{
    l->files[LS_TRAIN] = before(given, ".pt") >= 0 ? converted(l, f, given) : path_in(f, given);
    const char *path = l->files[LS_TRAIN].text, *name = basename(path);
    if (!*path)
        return lamp_refuse_pickle(path_in(f, given).text);
    if (before(name, ".xml") >= 0 || before(name, "_" LABELS) >= 0)
        return LS_FAIL(LS_BAD_INPUT, "%s holds only labels; name its folder, or the file of features", path);
    LS_TRY(ls_check_file(path));
    const bool predicting = l->purpose == LAMP_PREDICTING;
    const bool plain_lines = predicting && (l->schema->kind == LAMP_WORDS || !l->schema->feature_ids);
    if ((l->format = format_by_name(name)) == LAMP_NO_FORMAT && (l->format = format_by_content(path)) == LAMP_NO_FORMAT)
        l->format = plain_lines ? LAMP_PAIRED : LAMP_CSV;
    const ls_file_role r = ls_role_of(name);
    l->alone = true;
    l->named_train = r.split == LS_TRAIN;
    if (predicting)
        return LS_OK;
    if (l->named_train)
        LS_TRY(find_siblings(l, f, &r));
    if (l->format == LAMP_EXTREME && r.split == LS_NO_SPLIT)
        return find_row_numbers(l, f, name);
    return l->format == LAMP_PAIRED ? find_label_files(l, f) : LS_OK;
}

static void note_unused(const lamp_loading *l, const folder *f, bool other_data_too)
{
    lamp_listing graphs = {0}, others = {0};
    for (int i = 0; i < f->count; i++) {
        const char *name = f->entries[i]->d_name;
        bool used = !other_data_too || is_small(name) != ls_switch(l->settings, "small");
        for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
            used |= strcmp(name, basename(l->files[split].text)) == 0;
        if (is_graph(name))
            lamp_list(&graphs, name);
        else if (!used && format_in_folder(f, name) != LAMP_NO_FORMAT)
            lamp_list(&others, name);
    }
    if (graphs.count)
        ls_say(l->settings,
               "Notice: graphs in files are not used (%s): every word of a row sees every other, and --label-mask says "
               "which labels do.",
               graphs.text);
    if (others.count)
        ls_say(l->settings, "Notice: reading %s, and not %s; --data can name a file.", l->files[LS_TRAIN].text,
               others.text);
}

ls_status lamp_locate(lamp_loading *l)
{
    const char *data = ls_text(l->settings, "data");
    if (!data)
        return LS_FAIL(LS_BAD_INPUT, "name the %s with --data, as a folder or a file, or with -dataroot and -dataset",
                       l->purpose == LAMP_PREDICTING ? "rows" : "data");
    if (!ls_exists(data))
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", data, strerror(errno));
    const bool is_folder = ls_is_folder(data);
    const char *name = basename(data);
    ls_path place = ls_path_parent(data);
    if (is_folder)
        snprintf(place.text, sizeof place.text, "%s", data);
    folder f = open_folder(place);
    ls_status status = LS_OK;
    if (is_folder)
        status = f.count < 0 ? LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", data, strerror(errno))
                             : search_folder(l, &f, &name);
    if (status == LS_OK)
        status = take_file(l, &f, name);
    if (status == LS_OK && l->purpose == LAMP_TRAINING)
        note_unused(l, &f, is_folder);
    if (status == LS_OK && l->purpose == LAMP_PREDICTING && is_folder)
        ls_say(l->settings, "Rows:    %s", l->files[LS_TRAIN].text);
    close_folder(&f);
    return status;
}

ls_path lamp_find_xml(const lamp_loading *l, bool *own)
{
    const char *data = basename(l->files[LS_TRAIN].text);
    folder f = open_folder(ls_path_parent(l->files[LS_TRAIN].text));
    int best = 0, found = 0;
    ls_path xml = {""};
    for (int i = 0; i < f.count; i++) {
        const char *name = f.entries[i]->d_name;
        const int length = before(name, ".xml");
        if (length < 0)
            continue;
        const bool starts_data = strncasecmp(name, data, (size_t)length) == 0 && !isalnum((unsigned char)data[length]);
        const int rank = starts_data ? 1 + length : strcasecmp(name, "labels.xml") == 0;
        if (!found++ || rank > best) {
            xml = path_in(&f, name);
            best = rank;
        }
    }
    close_folder(&f);
    *own = best > 0;
    return *own || found == 1 ? xml : (ls_path){""};
}
