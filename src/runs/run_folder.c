#include "runs/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/settings.h"

const ls_data_note ls_data_notes[] = {
    {"data", LS_SOURCE_FILE}, {"valid-data", LS_VALID_SOURCE_FILE}, {"test-data", LS_TEST_SOURCE_FILE}, {0}};

/* The record comes last, so that a folder whose clearing was cut short still says what it held. */
static const char *const our_files[] = {LS_MODEL_FILE,        LS_METRICS_FILE,     LS_TIMING_FILE,   LS_SOURCE_FILE,
                                        LS_VALID_SOURCE_FILE, LS_TEST_SOURCE_FILE, LS_ASSETS_FILE,   LS_ATTACHMENT_FILE,
                                        LS_MODEL_NAME_FILE,   LS_PUBLISHED_FILE,   LS_TRACKING_FILE, LS_RECORD_FILE};

bool ls_names_predictions(const char *name)
{
    return strcmp(name, LS_TEST_PREDICTIONS_FILE) == 0 || fnmatch("predictions_eval_[0-9]*[0-9].json", name, 0) == 0;
}

ls_path ls_predictions_path(const char *run, int64_t step, int64_t epoch_steps)
{
    char name[64];
    int length = snprintf(name, sizeof name, "predictions_eval_%.6f", (double)step / (double)epoch_steps);
    while (name[length - 1] == '0' && name[length - 2] != '.')
        length--;
    snprintf(name + length, sizeof name - (size_t)length, ".json");
    return ls_path_join(run, name);
}

void ls_run_forget_test(const char *run)
{
    unlink(ls_path_join(run, LS_TEST_PREDICTIONS_FILE).text);
}

/* Counts the files whose names match, or removes them. */
static int visit(const char *run, bool (*matches)(const char *name), bool remove)
{
    int count = 0;
    DIR *folder = opendir(run);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (matches(entry->d_name) && (!remove || unlink(ls_path_join(run, entry->d_name).text) == 0))
            count++;
    if (folder)
        closedir(folder);
    return count;
}

static bool holds_our_record(const char *run)
{
    json_t *record;
    ls_json_read(&record, ls_path_join(run, LS_RECORD_FILE).text);
    const bool ours = json_object_get(record, "numerics_version") != NULL;
    json_decref(record);
    return ours;
}

ls_path ls_run_scratch(const char *run, uint64_t number)
{
    char name[64];
    snprintf(name, sizeof name, LS_RUN_MARKER "-%016lx" LS_PARTIAL_SUFFIX, number);
    return ls_path_join(run, name);
}

static bool is_our_draft(const char *name)
{
    char stem[NAME_MAX + 1];
    if (fnmatch("*" LS_PARTIAL_SUFFIX, name, 0) != 0)
        return false;
    snprintf(stem, sizeof stem, "%.*s", (int)(strlen(name) - strlen(LS_PARTIAL_SUFFIX)), name);
    bool ours = ls_names_predictions(stem) || fnmatch(LS_RUN_MARKER "-*", stem, 0) == 0;
    for (size_t i = 0; i < LS_COUNT(our_files); i++)
        ours = ours || strcmp(stem, our_files[i]) == 0;
    return ours;
}

ls_status ls_run_check_files(const char *run)
{
    for (size_t i = 0; i < LS_COUNT(our_files); i++)
        if (ls_exists(ls_path_join(run, our_files[i]).text))
            LS_TRY(ls_check_file(ls_path_join(run, our_files[i]).text));
    return LS_OK;
}

ls_status ls_run_open_log(ls_lines *lines, const char *path)
{
    const ls_status status = ls_lines_open(lines, path);
    return status == LS_BAD_INPUT && lines->end ? LS_FAIL(status, "%s is damaged: it does not begin with text", path)
                                                : status;
}

/* Some cluster file systems have no locks, which is no reason to refuse. A run that was killed a moment ago may still
 * hold this one. */
static bool take_lock(int lock)
{
    enum { TRIES = 100, NAP_MICROSECONDS = 20000 };
    for (int tried = 0; flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(NAP_MICROSECONDS))
        if (++tried == TRIES)
            return false;
    fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}); /* this kind, a reader can see without taking it */
    return true;
}

ls_status ls_run_claim(const char *run, int *lock)
{
    const ls_path marker = ls_path_join(run, LS_RUN_MARKER);
    const bool ours = ls_exists(marker.text) || holds_our_record(run); /* a copy may have lost the hidden marker */
    for (size_t i = 0; !ours && i < LS_COUNT(our_files); i++)
        if (ls_exists(ls_path_join(run, our_files[i]).text))
            return LS_FAIL(LS_BAD_INPUT, "%s holds a file %s that lockstep did not write; choose another --out", run,
                           our_files[i]);
    if (!ours && visit(run, ls_names_predictions, false))
        return LS_FAIL(LS_BAD_INPUT, "%s holds predictions that lockstep did not write; choose another --out", run);
    if (!ours && ls_newest_checkpoint(run) >= 0)
        return LS_FAIL(LS_BAD_INPUT, "%s holds checkpoints that lockstep did not write; choose another --out", run);
    LS_TRY(ls_run_check_files(run));
    LS_TRY(ls_make_folders(run));
    *lock = access(run, W_OK) == 0 ? open(marker.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (*lock < 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot write to the folder %s: %s; choose another --out", run, strerror(errno));
    if (!take_lock(*lock))
        return LS_FAIL(LS_BAD_INPUT, "%s is in use by another lockstep run; stop that one, or choose another --out",
                       run);
    /* What a kill has left half written may be just the room that a full disk lacks. */
    visit(run, is_our_draft, true);
    ls_checkpoints_prune(run, INT64_MAX, -1, INT64_MAX);
    return ls_make_folders(ls_path_join(run, LS_CHECKPOINT_FOLDER).text);
}

/* An object whose keys are their names; or NULL. */
static json_t *published_in(const char *run)
{
    json_t *list;
    ls_json_read(&list, ls_path_join(run, LS_PUBLISHED_FILE).text);
    return list;
}

bool ls_run_owns(const char *run, const char *path)
{
    bool owns = ls_same_file(ls_path_join(run, LS_CHECKPOINT_FOLDER).text, ls_path_parent(path).text);
    for (size_t i = 0; i < LS_COUNT(our_files); i++)
        owns = owns || ls_same_file(ls_path_join(run, our_files[i]).text, path);
    json_t *published = published_in(run), *size;
    const char *name;
    json_object_foreach (published, name, size) {
        owns = owns || ls_same_file(ls_path_join(run, name).text, path);
    }
    json_decref(published);
    return owns || (ls_names_predictions(basename(path)) && ls_same_file(run, ls_path_parent(path).text));
}

static ls_status remove_file(const char *run, const char *name)
{
    const ls_path path = ls_path_join(run, name);
    if (ls_is_plain_name(name) && unlink(path.text) != 0 && errno != ENOENT)
        return LS_FAIL(LS_FAILED, "cannot remove %s: %s", path.text, strerror(errno));
    return LS_OK;
}

ls_status ls_run_clear_weights(const char *run)
{
    LS_TRY(remove_file(run, LS_MODEL_FILE));
    ls_checkpoints_prune(run, -1, -1, 0);
    return LS_OK;
}

ls_status ls_run_clear(const char *run)
{
    LS_TRY(ls_run_clear_weights(run));
    visit(run, ls_names_predictions, true);
    ls_status status = LS_OK;
    json_t *published = published_in(run), *size;
    const char *name;
    json_object_foreach (published, name, size) {
        status = status == LS_OK ? remove_file(run, name) : status;
    }
    json_decref(published);
    for (size_t i = 0; status == LS_OK && i < LS_COUNT(our_files); i++)
        status = remove_file(run, our_files[i]);
    return status;
}

ls_path ls_run_of(const char *path)
{
    if (ls_is_folder(path))
        return ls_path_join(path, "");
    const ls_path parent = ls_path_parent(path), above = ls_path_join(parent.text, "..");
    return ls_same_file(ls_path_join(above.text, LS_CHECKPOINT_FOLDER).text, parent.text) &&
                   holds_our_record(above.text)
               ? above
               : parent;
}

ls_status ls_run_has_room(const char *run, const ls_file *files)
{
    for (const ls_file *file = files; file->name; file++) {
        const ls_path path = ls_path_join(run, file->name);
        if (!ls_is_plain_name(file->name))
            return LS_FAIL(LS_BAD_INPUT, "a recipe cannot publish a file named \"%s\"", file->name);
        if (ls_exists(path.text) && !ls_run_owns(run, path.text))
            return LS_FAIL(LS_BAD_INPUT, "%s holds a file %s that lockstep did not write; choose another --out", run,
                           file->name);
    }
    return LS_OK;
}

/* The list comes first, so that no file of ours is ever taken for a stranger's. */
ls_status ls_run_publish(const char *run, const ls_file *files)
{
    json_t *list = published_in(run);
    list = list ? list : json_object();
    ls_status status = LS_OK;
    for (const ls_file *file = files; status == LS_OK && file->name; file++) {
        const ls_path path = ls_path_join(run, file->name);
        if (ls_exists(path.text))
            continue;
        json_object_set_new(list, file->name, json_integer((json_int_t)file->size));
        status = ls_json_write(ls_path_join(run, LS_PUBLISHED_FILE).text, list);
        if (status == LS_OK)
            status = ls_write_whole(path.text, file->bytes, file->size);
    }
    json_decref(list);
    return status;
}

ls_path ls_checkpoint_path(const char *run, int64_t step)
{
    char name[64];
    snprintf(name, sizeof name, LS_CHECKPOINT_FOLDER "/step-%08ld.safetensors", step);
    return ls_path_join(run, name);
}

/* The step in a name that is ours and ends with `ending`, or -1. */
static int64_t step_in(const char *name, const char *ending)
{
    const int64_t step = strncmp(name, "step-", 5) == 0 ? strtoll(name + 5, NULL, 10) : -1;
    char expected[96];
    snprintf(expected, sizeof expected, "step-%08ld.safetensors%s", step, ending);
    return strcmp(name, expected) == 0 ? step : -1;
}

int64_t ls_checkpoint_before(const char *run, int64_t before)
{
    DIR *folder = opendir(ls_path_join(run, LS_CHECKPOINT_FOLDER).text);
    int64_t newest = folder || errno == ENOENT || errno == ENOTDIR ? -1 : LS_UNLISTED;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const int64_t step = step_in(entry->d_name, "");
        newest = step < before ? ls_max(newest, step) : newest;
    }
    if (folder)
        closedir(folder);
    return newest;
}

int64_t ls_newest_checkpoint(const char *run)
{
    return ls_checkpoint_before(run, INT64_MAX);
}

static int newest_first(const struct dirent **a, const struct dirent **b)
{
    const int64_t x = step_in((*a)->d_name, ""), y = step_in((*b)->d_name, "");
    return (x < y) - (x > y);
}

void ls_checkpoints_prune(const char *run, int64_t before, int64_t step, int64_t keep)
{
    const ls_path folder = ls_path_join(run, LS_CHECKPOINT_FOLDER);
    struct dirent **entries = NULL;
    const int count = scandir(folder.text, &entries, NULL, newest_first);
    for (int i = 0; i < count; i++) {
        const int64_t whole = step_in(entries[i]->d_name, "");
        if (whole >= 0 ? (whole > before && whole != step) || keep-- <= 0
                       : step_in(entries[i]->d_name, LS_PARTIAL_SUFFIX) >= 0)
            unlink(ls_path_join(folder.text, entries[i]->d_name).text);
        free(entries[i]);
    }
    free(entries);
}

static void write_line(FILE *file, const void *text)
{
    fprintf(file, "%s\n", (const char *)text);
}

ls_status ls_run_note_sources(const char *run, const ls_settings *settings)
{
    for (const ls_data_note *note = ls_data_notes; note->setting; note++) {
        const char *data = ls_settings_entry(settings, note->setting) ? ls_text(settings, note->setting) : NULL;
        const ls_path file = ls_path_join(run, note->file);
        ls_path absolute;
        if (data && realpath(data, absolute.text))
            LS_TRY(ls_write_atomically(file.text, write_line, absolute.text));
        else if (!data && note != ls_data_notes)
            unlink(file.text);
    }
    return LS_OK;
}

static bool read_line(ls_path *out, const char *run, const char *name)
{
    FILE *file = fopen(ls_path_join(run, name).text, "re");
    if (!file)
        return false;
    const size_t length = fread(out->text, 1, sizeof out->text, file);
    fclose(file);
    out->text[length ? length - 1 : 0] = '\0';
    return length > 1;
}

bool ls_run_noted(ls_path *out, const char *run, const ls_data_note *note)
{
    return read_line(out, run, note->file);
}

ls_status ls_run_recall_sources(ls_settings *settings, const char *run)
{
    for (const ls_data_note *note = ls_data_notes; note->setting; note++) {
        ls_entry *entry = (ls_entry *)ls_settings_entry(settings, note->setting);
        ls_path source;
        if (!entry || ls_is_set(settings, note->setting) || !ls_run_noted(&source, run, note))
            continue;
        if (!ls_exists(source.text))
            return LS_FAIL(LS_BAD_INPUT, "the run's data is no longer at %s; say where it is with --%s", source.text,
                           note->setting);
        LS_TRY(ls_entry_assign(entry, source.text, LS_FROM_RUN, note->setting));
    }
    return LS_OK;
}

bool ls_run_source(ls_path *out, const char *run)
{
    return read_line(out, run, LS_SOURCE_FILE);
}

ls_status ls_run_note_model(const char *run, const char *name)
{
    return ls_run_model_is(run, name)
               ? LS_OK
               : ls_write_atomically(ls_path_join(run, LS_MODEL_NAME_FILE).text, write_line, name);
}

bool ls_run_model_name(ls_path *out, const char *run)
{
    return read_line(out, run, LS_MODEL_NAME_FILE);
}

bool ls_run_model_is(const char *run, const char *name)
{
    ls_path noted;
    return name && ls_run_model_name(&noted, run) && strcmp(noted.text, name) == 0;
}
