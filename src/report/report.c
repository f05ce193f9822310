/* One page that needs nothing but itself. */
#include <errno.h>
#include <locale.h>
#include <string.h>

#include "lockstep/run.h"
#include "report/page.h"

enum { COLOURS = 10 }; /* that page.css has for runs */

static const char style[] = {
#include "page.inc"
    0};

static void write_style(FILE *out, int runs)
{
    fputs(style, out);
    for (int run = 0; run < runs; run++) /* pointing at a run's letter dims the other runs' curves */
        ls_html(out, ".r%d { --c: var(--c%d); } main:has(.letter.r%d:hover) .curve:not(.r%d) { opacity: .1; }\n", run,
                run % COLOURS, run, run);
}

static void write_head(FILE *out, const ls_accounts *accounts)
{
    ls_html(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; "
            "base-uri 'none'; form-action 'none'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n");
    ls_html(out, "<title>%s", accounts->runs->name);
    if (accounts->count > 1)
        ls_html(out, " and %d more", accounts->count - 1);
    ls_html(out, " · lockstep report</title>\n<style>\n");
    write_style(out, accounts->count);
    ls_html(out, "</style>\n</head>\n");
}

static ls_status write_page(FILE *out, const ls_accounts *accounts)
{
    write_head(out, accounts);
    ls_html(out, "<body>\n<main>\n<h1>lockstep report <small>%d run%s</small></h1>\n", accounts->count,
            ls_plural(accounts->count));
    ls_write_summary(out, accounts);
    LS_TRY(ls_write_partings(out, accounts));
    ls_write_charts(out, accounts);
    ls_write_times(out, accounts);
    ls_write_scores(out, accounts);
    LS_TRY(ls_write_settings(out, accounts));
    ls_html(out, "<footer>Made by lockstep " LS_VERSION ". This page has no scripts and loads nothing.</footer>\n"
                 "</main>\n</body>\n</html>\n");
    return fflush(out) == 0 && !ferror(out) ? LS_OK : LS_FAIL(LS_FAILED, "cannot write the page: %s", strerror(errno));
}

/* A caller's locale could put commas in the coordinates. */
static ls_status write_in_plain_locale(FILE *out, const ls_accounts *accounts)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return LS_OUT_OF_MEMORY();
    const locale_t before = uselocale(plain);
    const ls_status status = write_page(out, accounts);
    uselocale(before);
    freelocale(plain);
    return status;
}

ls_status ls_report(const char *const *runs, int count, FILE *out)
{
    ls_accounts accounts;
    ls_status status = ls_accounts_read(&accounts, runs, count);
    for (int i = 0; status == LS_OK && i < count; i++)
        if (accounts.runs[i].timeline.damaged)
            fprintf(stderr, "Warning: %s; the timeline goes without it.\n", accounts.runs[i].timeline.damage);
    if (status == LS_OK)
        status = write_in_plain_locale(out, &accounts);
    ls_accounts_free(&accounts);
    return status;
}
