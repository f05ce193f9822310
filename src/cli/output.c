/* Where `predict --out` and `eval --predictions` write. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "runs/run_folder.h"

typedef struct text {
    char *bytes;
    size_t size;
} text;

static void write_text(FILE *file, const void *context)
{
    fwrite(((const text *)context)->bytes, 1, ((const text *)context)->size, file);
}

static ls_status predict_to_file(const char *path, const char *run, const ls_settings *settings)
{
    if (access(ls_path_parent(path).text, W_OK) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    text answer = {0};
    FILE *memory = open_memstream(&answer.bytes, &answer.size);
    if (!memory)
        return LS_OUT_OF_MEMORY();
    ls_status status = ls_predict(run, settings, memory);
    fclose(memory);
    if (status == LS_OK)
        status = ls_write_atomically(path, write_text, &answer);
    free(answer.bytes);
    return status;
}

static ls_status predict_to_device(const char *path, const char *run, const ls_settings *settings)
{
    FILE *device = fopen(path, "we");
    if (!device)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    const ls_status status = ls_predict(run, settings, device);
    fclose(device);
    return status;
}

/* At any depth, but not inside a run's folder, which readers pass over. */
static bool lies_in(const char *folder, const char *path)
{
    ls_path real;
    if (!realpath(path, real.text))
        return false;
    for (char *slash; (slash = strrchr(real.text, '/'));) {
        *slash = '\0';
        if (ls_same_file(folder, real.text))
            return true;
        if (ls_exists(ls_path_join(real.text, LS_RUN_MARKER).text))
            break;
    }
    return false;
}

/* A folder's files may be links to elsewhere. */
static bool is_linked_from(const char *folder, const char *path)
{
    bool found = false;
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));)
        found = ls_same_file(ls_path_join(folder, entry->d_name).text, path);
    closedir(listing);
    return found;
}

/* The file itself, or an atomic file that is read beside it. */
static bool is_read_with(const char *file, const char *path)
{
    static const char *const endings[] = {"kg", "link", "user", "item"};
    const char *dot = strrchr(basename(file), '.');
    const int stem = (int)(dot ? (size_t)(dot - file) : strlen(file));
    for (size_t i = 0; i < LS_COUNT(endings); i++) {
        ls_path beside;
        snprintf(beside.text, sizeof beside.text, "%.*s.%s", stem, file, endings[i]);
        if (ls_same_file(beside.text, path))
            return true;
    }
    return ls_same_file(file, path);
}

static ls_status spare_data(const char *data, const char *flag, const char *path)
{
    if (ls_is_folder(data) && (lies_in(data, path) || is_linked_from(data, path)))
        return LS_FAIL(
            LS_BAD_INPUT,
            "--%s %s would overwrite a file of the data folder %s; choose another name, or remove the file first", flag,
            path, data);
    if (!ls_is_folder(data) && is_read_with(data, path))
        return LS_FAIL(LS_BAD_INPUT, "--%s %s would overwrite an input; choose another name", flag, path);
    return LS_OK;
}

static ls_status spare_inputs(const char *flag, const char *path, const char *run, const ls_settings *settings)
{
    static const char *const inputs[] = {"data", "valid-data", "test-data", "table"};
    ls_path source;
    if (ls_run_owns(run, path))
        return LS_FAIL(LS_BAD_INPUT, "--%s %s would overwrite an input; choose another name", flag, path);
    for (size_t i = 0; i < LS_COUNT(inputs); i++)
        if (ls_settings_entry(settings, inputs[i]) && ls_text(settings, inputs[i]))
            LS_TRY(spare_data(ls_text(settings, inputs[i]), flag, path));
    for (const ls_data_note *note = ls_data_notes; note->setting; note++)
        if (ls_run_noted(&source, run, note))
            LS_TRY(spare_data(source.text, flag, path));
    return LS_OK;
}

ls_status ls_check_predictions(const char *run, const ls_settings *settings)
{
    const char *path = ls_settings_entry(settings, "predictions") ? ls_text(settings, "predictions") : NULL;
    struct stat info;
    if (path && lstat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return LS_FAIL(LS_BAD_INPUT, "--predictions takes a plain file, which %s is not", path);
    if (path && access(ls_path_parent(path).text, W_OK) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    LS_TRY(path ? spare_inputs("predictions", path, run, settings) : LS_OK);
    const char *dot = path ? strrchr(path, '.') : NULL;
    if (dot && ls_find_in_list(".csv|.tsv|.jsonl", dot, &(size_t){0}))
        return LS_FAIL(LS_BAD_INPUT,
                       "--predictions writes one JSON list, so end its name in .json; `predict --data PATH --out %s` "
                       "gives rows",
                       path);
    return LS_OK;
}

ls_status ls_predict_to(const char *path, const char *run, const ls_settings *settings)
{
    struct stat info;
    ls_path target;
    if (ls_same_file(path, "/dev/stdout"))
        return ls_predict(run, settings, stdout);
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return predict_to_device(path, run, settings);
    LS_TRY(spare_inputs("out", path, run, settings));
    return predict_to_file(realpath(path, target.text) ? target.text : path, run, settings);
}
