/* Where `predict --out`, `report --out` and `eval --predictions` write. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "runs/run_folder.h"

static ls_status print_to_file(const char *path, ls_printer *print, const void *context)
{
    if (access(ls_path_parent(path).text, W_OK) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    char *text = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&text, &size);
    if (!memory)
        return LS_OUT_OF_MEMORY();
    ls_status status = print(context, memory);
    if ((fclose(memory) != 0 || !text) && status == LS_OK)
        status = LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = ls_write_whole(path, text, size);
    free(text);
    return status;
}

bool ls_names_file(const char *path)
{
    struct stat info;
    return strcmp(path, "-") != 0 && !ls_same_file(path, "/dev/stdout") &&
           (stat(path, &info) != 0 || S_ISREG(info.st_mode));
}

ls_status ls_print_to(const char *path, ls_printer *print, const void *context)
{
    ls_path target;
    if (ls_names_file(path))
        return print_to_file(realpath(path, target.text) ? target.text : path, print, context);
    if (strcmp(path, "-") == 0 || ls_same_file(path, "/dev/stdout"))
        return print(context, stdout);
    FILE *device = fopen(path, "we");
    if (!device)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s; --out takes a file's name", path, strerror(errno));
    const ls_status status = print(context, device);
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

ls_status ls_spare_run(const char *flag, const char *path, const char *run)
{
    ls_path source;
    if (ls_run_owns(run, path))
        return LS_FAIL(LS_BAD_INPUT, "--%s %s would overwrite an input; choose another name", flag, path);
    for (const ls_data_note *note = ls_data_notes; note->setting; note++)
        if (ls_run_noted(&source, run, note))
            LS_TRY(spare_data(source.text, flag, path));
    return LS_OK;
}

static ls_status spare_inputs(const char *flag, const char *path, const char *run, const ls_settings *settings)
{
    static const char *const inputs[] = {"data", "valid-data", "test-data", "table"};
    for (size_t i = 0; i < LS_COUNT(inputs); i++)
        if (ls_settings_entry(settings, inputs[i]) && ls_text(settings, inputs[i]))
            LS_TRY(spare_data(ls_text(settings, inputs[i]), flag, path));
    return ls_spare_run(flag, path, run);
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

typedef struct question {
    const char *run;
    const ls_settings *settings;
} question;

static ls_status answer(const void *context, FILE *out)
{
    const question *q = context;
    return ls_predict(q->run, q->settings, out);
}

ls_status ls_predict_to(const char *path, const char *run, const ls_settings *settings)
{
    if (ls_names_file(path))
        LS_TRY(spare_inputs("out", path, run, settings));
    return ls_print_to(path, answer, &(question){run, settings});
}
