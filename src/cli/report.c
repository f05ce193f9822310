/* `lockstep report`: its words, and where its page goes. */
#include "cli/report.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "runs/run_folder.h"

typedef struct request {
    const char **runs;
    int count;
    const char *path;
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
static ls_status spare_runs(const request *r)
{
    ls_path real;
    const char *target = realpath(r->path, real.text) ? real.text : r->path;
    if (!is_named_html(target) && ls_exists(ls_path_join(ls_run_of(target).text, LS_RECORD_FILE).text))
        return LS_FAIL(LS_BAD_INPUT, "--out %s could overwrite a run's own file; choose a name that ends in .html",
                       r->path);
    for (int i = 0; i < r->count; i++)
        LS_TRY(ls_spare_run("out", r->path, r->runs[i]));
    return LS_OK;
}

static ls_status print_page(const void *context, FILE *out)
{
    const request *r = context;
    return ls_report(r->runs, r->count, out);
}

static ls_status report(const request *r)
{
    const bool to_file = ls_names_file(r->path);
    LS_TRY(to_file ? spare_runs(r) : LS_OK);
    LS_TRY(ls_print_to(r->path, print_page, r));
    if (to_file)
        printf("Wrote %s (%d run%s). Open it in a browser.\n", r->path, r->count, ls_plural(r->count));
    return LS_OK;
}

ls_status ls_report_command(int count, char *const *words)
{
    request r = {calloc((size_t)count + 1, sizeof *r.runs)};
    ls_status status = r.runs ? read_words(&r, count, words) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = report(&r);
    free(r.runs);
    return status;
}
