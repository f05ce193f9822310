/* `lockstep report`: its words, and where its page goes. */
#include "cli/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "runs/run_folder.h"

typedef struct request {
    const char **runs;
    int count;
    const char *path;
    char *page;
    size_t size;
} request;

static ls_status read_words(request *r, int count, char *const *words)
{
    for (int i = 0; i < count; i++) {
        if (!ls_is_flag(words[i])) {
            r->runs[r->count++] = words[i];
            continue;
        }
        const bool joined = strchr(words[i], '='), followed = i + 1 < count && !ls_is_flag(words[i + 1]);
        const char *path = ls_peek_flag("out", 2, (char *[]){words[i], followed ? words[i + 1] : ""});
        if (!path)
            return LS_FAIL(LS_BAD_INPUT, "unknown setting %s; did you mean --out? report takes no other", words[i]);
        if (!*path)
            return LS_FAIL(LS_BAD_INPUT, "--out needs a file's name, or - for stdout");
        if (r->path && strcmp(r->path, path) != 0)
            return LS_FAIL(LS_BAD_INPUT, "%s and %s give --out two different values", r->path, path);
        r->path = path;
        i += !joined;
    }
    r->path = r->path ? r->path : "report.html";
    return r->count ? LS_OK : LS_FAIL(LS_BAD_INPUT, "name one or more runs' folders, as in `report RUN...`");
}

static bool is_named_html(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && ls_find_in_list(".html|.htm", dot, &(size_t){0});
}

/* A run may yet write a file that it does not have, so in any run's folder the page must be named as one. */
static ls_status spare_runs(const request *r, const char *target)
{
    bool taken = !is_named_html(target) && ls_exists(ls_path_join(ls_run_of(target).text, LS_RECORD_FILE).text);
    for (int i = 0; i < r->count; i++) {
        taken = taken || ls_run_owns(r->runs[i], target);
        ls_path data;
        for (const ls_data_note *note = ls_data_notes; note->setting; note++)
            taken = taken || (ls_run_noted(&data, r->runs[i], note) && ls_same_file(data.text, target));
    }
    return taken ? LS_FAIL(LS_BAD_INPUT,
                           "--out %s could overwrite a run's own file or its data; choose a name that ends in .html",
                           r->path)
                 : LS_OK;
}

static void write_page(FILE *file, const void *context)
{
    const request *r = context;
    fwrite(r->page, 1, r->size, file);
}

/* A file is replaced only by a whole page. */
static ls_status report_to_file(request *r)
{
    ls_path real;
    const char *target = realpath(r->path, real.text) ? real.text : r->path;
    if (access(ls_path_parent(target).text, W_OK) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s", r->path, strerror(errno));
    LS_TRY(spare_runs(r, target));
    FILE *memory = open_memstream(&r->page, &r->size);
    if (!memory)
        return LS_OUT_OF_MEMORY();
    const ls_status status = ls_report(r->runs, r->count, memory);
    if (fclose(memory) != 0 || !r->page)
        return LS_OUT_OF_MEMORY();
    LS_TRY(status);
    LS_TRY(ls_write_atomically(target, write_page, r));
    printf("Wrote %s (%d run%s, %zu KiB). Open it in a browser.\n", r->path, r->count, ls_plural(r->count),
           (r->size + 1023) / 1024);
    return LS_OK;
}

static ls_status report(request *r)
{
    struct stat info;
    if (strcmp(r->path, "-") == 0 || ls_same_file(r->path, "/dev/stdout"))
        return ls_report(r->runs, r->count, stdout);
    if (stat(r->path, &info) != 0 || S_ISREG(info.st_mode))
        return report_to_file(r);
    FILE *device = fopen(r->path, "we");
    if (!device)
        return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s; --out takes a file's name", r->path, strerror(errno));
    const ls_status status = ls_report(r->runs, r->count, device);
    fclose(device);
    return status;
}

ls_status ls_report_command(int count, char *const *words)
{
    request r = {calloc((size_t)count + 1, sizeof *r.runs)};
    ls_status status = r.runs ? read_words(&r, count, words) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = report(&r);
    free(r.runs);
    free(r.page);
    return status;
}
