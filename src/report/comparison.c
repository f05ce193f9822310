/* Where the runs part, and how their experiments differ. */
#include <stdlib.h>
#include <string.h>

#include "report/page.h"
#include "runs/record.h"

enum { MOST_NAMED = 4 }; /* differences in a sentence */

static const json_t *or_null(const json_t *value)
{
    return value ? value : json_null();
}

static void write_parted_values(FILE *out, const ls_kinship *kin)
{
    int named = 0;
    const char *name;
    json_t *value;
    json_object_foreach (kin->lines[1], name, value) {
        const json_t *other = json_object_get(kin->lines[0], name);
        if (json_equal(value, or_null(other)) || named++ >= MOST_NAMED)
            continue;
        ls_html(out, "%s%s is <code>", named == 1 ? "There, " : "; ", name);
        ls_html_value(out, value);
        ls_html(out, "</code> against <code>");
        ls_html_value(out, other);
        ls_html(out, "</code>");
    }
    ls_html(out, "%s", named ? ". " : "");
}

/* The differences, as `lockstep diff` has them. */
static ls_status write_cause(FILE *out, const ls_account *run, const ls_account *kin)
{
    char *text = NULL;
    size_t size;
    FILE *lines = open_memstream(&text, &size);
    if (!lines)
        return LS_OUT_OF_MEMORY();
    const int count = ls_record_differences(run->record, kin->record, "", lines);
    if (fclose(lines) != 0 || !text) {
        free(text);
        return LS_OUT_OF_MEMORY();
    }
    const json_t *a = run->record, *b = kin->record;
    if (count > MOST_NAMED) {
        ls_html(out, "The experiments differ in %d settings.", count);
    } else if (count) {
        ls_html(out, "The experiments differ in");
        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
            ls_html(out, "%s <code>%s</code>", line == text ? "" : ",", line + strspn(line, " "));
        ls_html(out, ".");
    } else if (!json_equal(json_object_get(a, "numerics_version"), json_object_get(b, "numerics_version"))) {
        ls_html(out, "They are one experiment, under two versions of the numerics.");
    } else if (ls_is_torch_run(run)) {
        ls_html(out,
                "Their records show one experiment, so the cause is in the script, the machines or the libraries.");
    } else {
        ls_html(out, "<strong class=\"bad\">They are one experiment, so one of them met a fault;</strong> "
                     "<code>lockstep verify</code> recomputes a run's steps.");
    }
    free(text);
    return LS_OK;
}

static ls_status write_parting(FILE *out, const ls_account *run, const ls_account *kin)
{
    const ls_kinship *k = &run->kin;
    const bool whole = run->history.step == kin->history.step;
    ls_html(out, "<li class=\"%s\"><p>", k->step ? "parts" : k->shared ? "same" : "");
    ls_write_name(out, run);
    if (k->step)
        ls_html(out, " <strong>parts at step %ld</strong> from ", k->step);
    else if (k->shared)
        ls_html(out,
                whole && k->other_step < 0 ? " is <strong>identical</strong> to " : " <strong>agrees</strong> with ");
    else
        ls_html(out, " has no step yet in common with ");
    ls_write_name(out, kin);
    if (k->shared && k->step)
        ls_html(out, ", after %ld identical step%s", k->shared, ls_plural(k->shared));
    else if (k->shared)
        ls_html(out, ": the same loss and fingerprint at %s %ld step%s%s", whole ? "all" : "the", k->shared,
                ls_plural(k->shared), whole ? "" : " that both have taken");
    ls_html(out, ".</p>");
    if (k->step || k->other_step >= 0) {
        ls_html(out, "<p class=\"aside\">");
        if (json_equal(json_object_get(run->record, "recipe"), json_object_get(kin->record, "recipe")))
            write_parted_values(out, k);
        if (k->other_step >= 0)
            ls_html(out, "The logs first differ at step %ld, in a line of scores. ", k->other_step);
        LS_TRY(write_cause(out, run, kin));
        ls_html(out, "</p>");
    }
    ls_html(out, "</li>\n");
    return LS_OK;
}

ls_status ls_write_partings(FILE *out, const ls_accounts *accounts)
{
    if (accounts->count < 2)
        return LS_OK;
    ls_html(out, "<ul id=\"partings\">\n");
    for (const ls_account *run = accounts->runs + 1; run < accounts->runs + accounts->count; run++)
        LS_TRY(write_parting(out, run, &accounts->runs[run->kin.run]));
    ls_html(out, "</ul>\n");
    return LS_OK;
}

/* Everything in the record that can change a result, as one object. NULL when out of memory. */
static json_t *flatten(const ls_account *run)
{
    json_t *record = run->record, *environment = json_object_get(record, "environment"), *value;
    json_t *all =
        json_pack("{sO sO sO}", "recipe", json_object_get(record, "recipe"), "data's fingerprint",
                  json_object_get(record, "data"), "numerics version", json_object_get(record, "numerics_version"));
    int failed = json_object_update(all, json_object_get(record, "experiment"));
    const char *name;
    json_object_foreach (environment, name, value) {
        json_t *key = json_sprintf("environment: %s", name);
        failed |= json_object_set(all, json_string_value(key), value);
        json_decref(key);
    }
    if (!failed)
        return all;
    json_decref(all);
    return NULL;
}

static const json_t *setting_of(const json_t *each, size_t run, const char *name)
{
    return or_null(json_object_get(json_array_get(each, run), name));
}

static bool differs(const json_t *each, const char *name)
{
    for (size_t run = 1; run < json_array_size(each); run++)
        if (!json_equal(setting_of(each, 0, name), setting_of(each, run, name)))
            return true;
    return false;
}

static void write_differing(FILE *out, const ls_accounts *accounts, const json_t *each, json_t *all)
{
    int rows = 0;
    const char *name;
    json_t *value;
    json_object_foreach (all, name, value) {
        if (!differs(each, name))
            continue;
        if (!rows++) {
            ls_html(out, "<div class=\"wide\"><table id=\"differing\">\n<tr><th>Those that differ</th>");
            for (int run = 0; run < accounts->count; run++) {
                ls_html(out, "<th>");
                ls_write_letter(out, &accounts->runs[run]);
                ls_html(out, "</th>");
            }
            ls_html(out, "</tr>\n");
        }
        ls_html(out, "<tr><td>%s</td>", name);
        for (size_t run = 0; run < json_array_size(each); run++) {
            ls_html(out, "<td class=\"value\">");
            ls_html_value(out, setting_of(each, run, name));
            ls_html(out, "</td>");
        }
        ls_html(out, "</tr>\n");
    }
    if (accounts->count > 1)
        ls_html(out,
                rows ? "</table></div>\n<h3>Those that all share</h3>\n" : "<p>All the runs are one experiment.</p>\n");
}

ls_status ls_write_settings(FILE *out, const ls_accounts *accounts)
{
    json_t *each = json_array(), *all = json_object(), *value;
    int failed = 0;
    for (int run = 0; !failed && run < accounts->count; run++)
        failed = json_array_append_new(each, flatten(&accounts->runs[run])) ||
                 json_object_update_missing(all, json_array_get(each, (size_t)run));
    if (!failed) {
        const char *name;
        ls_html(out, "<section id=\"settings\"><h2>Settings</h2>\n");
        write_differing(out, accounts, each, all);
        ls_html(out, "<dl id=\"shared\">");
        json_object_foreach (all, name, value) {
            if (differs(each, name) || json_is_null(value))
                continue;
            ls_html(out, "<div><dt>%s</dt><dd>", name);
            ls_html_value(out, value);
            ls_html(out, "</dd></div>");
        }
        ls_html(out, "</dl>\n</section>\n");
    }
    json_decref(each);
    json_decref(all);
    return failed ? LS_OUT_OF_MEMORY() : LS_OK;
}
