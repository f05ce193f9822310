/* The tables with a row or a column for each run. */
#include <string.h>

#include "planner/words.h"
#include "report/log.h"
#include "report/page.h"

void ls_write_letter(FILE *out, const ls_account *run)
{
    ls_html(out, "<b class=\"letter r%d\">%s</b>", run->number, run->letter);
}

void ls_write_name(FILE *out, const ls_account *run)
{
    ls_write_letter(out, run);
    ls_html(out, "<bdi class=\"name\">%s</bdi>", run->name);
}

static void write_state(FILE *out, const ls_account *run)
{
    const char *state = ls_run_state(run);
    const bool good = strcmp(state, "finished") == 0 || strcmp(state, "stopped early") == 0;
    const bool bad =
        strcmp(state, "diverged") == 0 || strcmp(state, "failed") == 0 || strcmp(state, "interrupted") == 0;
    ls_html(out, "<td class=\"state %s\">%s</td><td class=\"n\">%ld",
            good  ? "good"
            : bad ? "bad"
                  : "",
            state, run->history.step);
    if (ls_planned_steps(run) > run->history.step)
        ls_html(out, " <small>of %ld</small>", ls_planned_steps(run));
    ls_html(out, "</td>");
}

static void write_results(FILE *out, const ls_history *h)
{
    const ls_curve *loss = NULL;
    for (ls_curve *const *c = h->curves; c < h->curves + h->curve_count; c++)
        if ((*c)->of_steps && (*c)->last_step == h->step && strcmp((*c)->name, "loss") == 0)
            loss = *c;
    if (loss)
        ls_html(out, "<td class=\"n\">%.5g</td>", loss->last);
    else
        ls_html(out, "<td class=\"n\">–</td>");
    if (h->best)
        ls_html(out, "<td>%.5g <small>%s, step %ld</small></td>",
                json_number_value(json_object_get(h->best, h->best_name)), h->best_name, h->best_step);
    else
        ls_html(out, "<td>–</td>");
    ls_html(out, "<td><code>%s</code></td>", *h->fingerprint ? h->fingerprint : "–");
}

static void write_speed(FILE *out, const ls_timeline *t)
{
    ls_html(out, "<td class=\"n\">%s</td>",
            t->launch_steps > 0 ? ls_describe_seconds(t->launch_step_seconds / t->launch_steps).text : "–");
    if (t->samples_per_second > 0)
        ls_html(out, t->samples_per_second < 100 ? "<td class=\"n\">%.3g</td>" : "<td class=\"n\">%.0f</td>",
                t->samples_per_second);
    else
        ls_html(out, "<td class=\"n\">–</td>");
}

static void write_notes(FILE *out, const ls_account *run)
{
    const ls_history *h = &run->history;
    if (strcmp(ls_run_state(run), "diverged") == 0) {
        ls_html(out, "<p class=\"note\">");
        ls_write_letter(out, run);
        ls_html(out, "met a NaN or an infinity after step %ld, and would again.</p>\n", h->step);
    }
    if (h->left_out) {
        ls_html(out, "<p class=\"note\">");
        ls_write_letter(out, run);
        ls_html(out,
                "logs more than this page shows, which is %d curves and as many labels, with names of up to %d "
                "bytes.</p>\n",
                LS_MOST_CURVES, LS_LONGEST_NAME);
    }
}

void ls_write_summary(FILE *out, const ls_accounts *accounts)
{
    ls_html(out, "<section id=\"runs\"><div class=\"wide\"><table>\n<tr><th>Run</th><th>Recipe</th><th>State</th>"
                 "<th class=\"n\">Steps</th><th class=\"n\">Last loss</th><th>Best score</th><th>Fingerprint</th>"
                 "<th class=\"n\">A step</th><th class=\"n\">Samples/s</th></tr>\n");
    for (const ls_account *run = accounts->runs; run < accounts->runs + accounts->count; run++) {
        ls_html(out, "<tr><td class=\"run\">");
        ls_write_name(out, run);
        ls_html(out, "</td><td>%s</td>", ls_text_in(run->record, "recipe"));
        write_state(out, run);
        write_results(out, &run->history);
        write_speed(out, &run->timeline);
        ls_html(out, "</tr>\n");
    }
    ls_html(out, "</table></div>\n");
    for (int i = 0; i < accounts->count; i++)
        write_notes(out, &accounts->runs[i]);
    ls_html(out, "</section>\n");
}

static void write_score(FILE *out, const char *name, const json_t *value, double number)
{
    ls_html(out, "<div><dt>%s</dt><dd>", name);
    if (json_is_string(value))
        ls_html_value(out, value);
    else
        ls_html(out, "%.6g", number);
    ls_html(out, "</dd></div>");
}

/* Those of the best validation; or if nothing chose one, the latest that were logged. */
static void write_scores_of(FILE *out, const ls_account *run)
{
    const ls_history *h = &run->history;
    const char *name;
    json_t *value;
    ls_html(out, "<h3>");
    ls_write_name(out, run);
    if (h->best)
        ls_html(out, " <small>at step %ld, which has the %s %s</small>", h->best_step,
                run->highest_is_best ? "highest" : "lowest", h->best_name);
    else
        ls_html(out, " <small>as last logged</small>");
    ls_html(out, "</h3>\n<dl>");
    json_object_foreach (h->best, name, value) {
        if (strcmp(name, "step") != 0)
            write_score(out, name, value, json_number_value(value));
    }
    for (ls_curve *const *c = h->curves; !h->best && c < h->curves + h->curve_count; c++)
        write_score(out, ls_curve_title(*c).text, NULL, (*c)->last);
    json_object_foreach (h->labels, name, value) {
        write_score(out, name, value, 0);
    }
    ls_html(out, "</dl>\n");
}

void ls_write_scores(FILE *out, const ls_accounts *accounts)
{
    bool begun = false;
    for (const ls_account *run = accounts->runs; run < accounts->runs + accounts->count; run++) {
        if (!run->history.lines)
            continue;
        if (!begun)
            ls_html(out, "<section id=\"scores\"><h2>Scores</h2>\n");
        begun = true;
        write_scores_of(out, run);
    }
    if (begun)
        ls_html(out, "</section>\n");
}
