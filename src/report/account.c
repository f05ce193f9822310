#include "report/account.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "report/log.h"
#include "runs/diff.h"
#include "runs/record.h"
#include "runs/run_folder.h"

/* It only asks: to take the lock, however briefly, could turn away a run that is starting. */
static bool is_in_use(const char *folder)
{
    const int marker = open(ls_path_join(folder, LS_RUN_MARKER).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (marker < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    const bool held = fcntl(marker, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(marker);
    return held;
}

/* Without timing.jsonl it goes by the name, which is right for every recipe of ours. */
static bool highest_is_best(const ls_account *run, const char *metric)
{
    if (*run->timeline.best)
        return strcmp(run->timeline.best, "highest") == 0;
    const bool is_loss = ls_find_in_list("loss|valid_loss", metric, &(size_t){0});
    return is_loss == json_is_true(ls_record_setting(run->record, "reverse-best"));
}

static ls_status open_account(ls_account *run, const char *folder, int number)
{
    run->folder = folder;
    run->number = number;
    run->kin = (ls_kinship){.run = -1, .other_step = -1};
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    const size_t skipped = length < sizeof run->name ? 0 : length - sizeof run->name + 1;
    memcpy(run->name, folder + skipped, length - skipped);
    run->letter[0] = (char)('A' + (number < 26 ? number : number / 26 - 1));
    run->letter[1] = (char)(number < 26 ? 0 : 'A' + number % 26);
    return ls_record_read(&run->record, folder);
}

static ls_status read_logs(ls_account *run)
{
    const char *metric =
        ls_is_torch_run(run) ? "" : ls_text_in(json_object_get(run->record, "experiment"), "best-metric");
    run->in_use = is_in_use(run->folder);
    LS_TRY(ls_timeline_read(&run->timeline, run->folder));
    run->highest_is_best = highest_is_best(run, metric);
    run->saved_step = ls_newest_checkpoint(run->folder);
    return ls_history_read(&run->history, run->folder, metric, run->highest_is_best);
}

static void forget_lines(ls_kinship *kin)
{
    json_decref(kin->lines[0]);
    json_decref(kin->lines[1]);
}

/* No further than the logs were read, since either may be growing. */
static ls_status part(ls_parting *parting, const ls_account *a, const ls_account *b, bool only_steps)
{
    return ls_find_parting(parting, (const char *[]){a->folder, b->folder},
                           (int64_t[]){a->history.lines, b->history.lines}, only_steps);
}

static bool both_go_on(const ls_parting *parting)
{
    return parting->logs[0].text && parting->logs[1].text;
}

/* Makes `earlier` the run's kin, if they agree for longer than it and its kin so far. */
static ls_status try_kin(ls_account *run, const ls_account *earlier)
{
    ls_parting parting;
    const ls_status status = part(&parting, earlier, run, true);
    if (status == LS_OK && (run->kin.run < 0 || parting.shared > run->kin.shared)) {
        forget_lines(&run->kin);
        run->kin = (ls_kinship){earlier->number, parting.shared, both_go_on(&parting) ? parting.step : 0};
        for (int i = 0; run->kin.step && i < 2; i++)
            run->kin.lines[i] = json_loads(parting.logs[i].text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    }
    ls_parting_close(&parting);
    return status;
}

static ls_status find_kin(ls_account *run, const ls_account *first)
{
    const ls_account *of_recipe = first;
    while (strcmp(ls_text_in(of_recipe->record, "recipe"), ls_text_in(run->record, "recipe")) != 0)
        of_recipe++;
    LS_TRY(try_kin(run, of_recipe < run ? of_recipe : first));
    /* Only a run that leaves the present kin at the same step can agree for longer, which spares most pairs. */
    for (const ls_account *other = first + 1; other < run; other++)
        if (other->kin.run == run->kin.run && other->kin.shared == run->kin.shared)
            LS_TRY(try_kin(run, other));
    ls_parting parting;
    const ls_status status = part(&parting, first + run->kin.run, run, false);
    const bool sooner = status == LS_OK && both_go_on(&parting) && (!run->kin.step || parting.step < run->kin.step);
    run->kin.other_step = sooner ? parting.step : -1;
    ls_parting_close(&parting);
    return status;
}

static void coarsen_alike(ls_accounts *accounts)
{
    int shift = 0;
    for (int round = 0; round < 2; round++)
        for (ls_account *run = accounts->runs; run < accounts->runs + accounts->count; run++)
            for (int i = 0; i < run->history.curve_count; i++) {
                ls_curve_coarsen(run->history.curves[i], shift);
                shift = run->history.curves[i]->shift;
            }
}

ls_status ls_accounts_read(ls_accounts *accounts, const char *const *folders, int count)
{
    *accounts = (ls_accounts){0};
    if (count < 1 || count > LS_MOST_REPORTED_RUNS)
        return LS_FAIL(LS_BAD_INPUT, "a report takes from 1 to %d runs, not %d", LS_MOST_REPORTED_RUNS, count);
    ls_account *runs = calloc((size_t)count, sizeof *runs);
    if (!runs)
        return LS_OUT_OF_MEMORY();
    *accounts = (ls_accounts){runs, count};
    for (int i = 0; i < count; i++)
        LS_TRY(open_account(&runs[i], folders[i], i));
    for (int i = 0; i < count; i++)
        LS_TRY(read_logs(&runs[i]));
    for (int i = 1; i < count; i++)
        LS_TRY(find_kin(&runs[i], runs));
    coarsen_alike(accounts);
    return LS_OK;
}

void ls_accounts_free(ls_accounts *accounts)
{
    for (int i = 0; i < accounts->count; i++) {
        json_decref(accounts->runs[i].record);
        ls_history_free(&accounts->runs[i].history);
        forget_lines(&accounts->runs[i].kin);
    }
    free(accounts->runs);
}

bool ls_is_torch_run(const ls_account *run)
{
    return strcmp(ls_text_in(run->record, "recipe"), "torch") == 0;
}

int64_t ls_planned_steps(const ls_account *run)
{
    return ls_is_torch_run(run) ? 0 : json_integer_value(ls_record_setting(run->record, "steps"));
}

const char *ls_run_state(const ls_account *run)
{
    const ls_history *h = &run->history;
    const ls_timeline *t = &run->timeline;
    const ls_stint *last = t->stint_count ? &t->stints[t->stint_count - 1] : NULL;
    const int64_t patience = json_integer_value(ls_record_setting(run->record, "patience"));
    const bool complete = h->step && h->step == ls_planned_steps(run);
    if (run->in_use)
        return "under way";
    if (!complete && patience > 0 && h->misses >= patience)
        return "stopped early";
    if (last && *last->end && (strcmp(last->end, "finished") != 0 || ls_is_torch_run(run)))
        return last->end;
    if (complete && (!h->best || h->validated_step == h->step))
        return "finished";
    if (run->saved_step == h->step && !(last && last->says_end))
        return ls_is_torch_run(run) ? "saved" : "paused";
    return last ? "interrupted" : ls_is_torch_run(run) ? "not running" : "unfinished";
}
