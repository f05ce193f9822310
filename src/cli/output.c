/* Where `predict --out` writes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "training/run_folder.h"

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

ls_status ls_predict_to(const char *path, const char *run, const ls_settings *settings)
{
    const char *data = ls_text(settings, "data");
    struct stat info;
    ls_path target;
    if (ls_same_file(path, "/dev/stdout"))
        return ls_predict(run, settings, stdout);
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return predict_to_device(path, run, settings);
    if (ls_run_owns(run, path) || (data && ls_same_file(data, path)))
        return LS_FAIL(LS_BAD_INPUT, "--out %s would overwrite an input; choose another name", path);
    return predict_to_file(realpath(path, target.text) ? target.text : path, run, settings);
}
