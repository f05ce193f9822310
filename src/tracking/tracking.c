/* Turns the log's lines into one set of figures for each step that has any, named as the Trainer names them. */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "tracking/tracker.h"

enum { USUAL_POINTS = 1000, TRACKERS = 2, ID_SIZE = 48 };

static const ls_tracker *const trackers[TRACKERS] = {&ls_tensorboard, &ls_wandb};

struct ls_tracking {
    ls_tracked_run run;
    void *selves[TRACKERS]; /* NULL for one that is not wanted, or has failed */
    int64_t every;
    double loss_sum; /* since the last point */
    int64_t losses;
    int64_t step;
    json_t *figures; /* of that step, which its validation and the test may still add to */
};

static bool is_wanted(const ls_settings *settings, const ls_tracker *tracker)
{
    size_t length;
    const char *wanted = ls_text(settings, "report-to");
    return ls_find_in_list(wanted, tracker->name, &length) || ls_find_in_list(wanted, "all", &length);
}

static void warn(const ls_tracked_run *run, const char *name)
{
    char line[LS_MESSAGE_SIZE + 256];
    snprintf(line, sizeof line,
             "Warning: reporting to %s has stopped: %s. Training is not affected, and repeating the command reports "
             "the rest.",
             name, ls_error());
    run->warn(run->listener, line);
}

static void drop(ls_tracking *t, int i)
{
    if (t->selves[i])
        trackers[i]->close(t->selves[i]);
    free(t->selves[i]);
    t->selves[i] = NULL;
}

static void check(ls_tracking *t, int i, ls_status status)
{
    if (status == LS_OK)
        return;
    warn(&t->run, trackers[i]->name);
    drop(t, i);
}

static void send_figures(ls_tracking *t)
{
    if (!json_object_size(t->figures))
        return;
    json_object_set_new(t->figures, "train/epoch", json_real((double)t->step / (double)t->run.epoch_steps));
    for (int i = 0; i < TRACKERS; i++)
        if (t->selves[i])
            check(t, i, trackers[i]->write(t->selves[i], t->step, t->figures));
    json_object_clear(t->figures);
}

static void add_scores(ls_tracking *t, int64_t step, json_t *scores)
{
    if (step != t->step)
        send_figures(t);
    t->step = step;
    const char *name;
    json_t *score;
    json_object_foreach (scores, name, score) {
        const bool valid = strncmp(name, "valid_", strlen("valid_")) == 0;
        if (!valid && strncmp(name, "test_", strlen("test_")) != 0)
            continue;
        char tag[160];
        snprintf(tag, sizeof tag, "%s/%s", valid ? "eval" : "test", strchr(name, '_') + 1);
        json_object_set(t->figures, tag, score);
    }
}

/* Values are taken as the log's text has them, so that a resumed run reports the same means. */
static void add_line(ls_tracking *t, json_t *line)
{
    add_scores(t, json_integer_value(json_object_get(line, "step")), line);
    const json_t *loss = json_object_get(line, "loss");
    if (!loss)
        return;
    t->loss_sum += ls_json_rounded(json_number_value(loss));
    t->losses++;
    if (t->step % t->every != 0 && !(t->step == 1 && ls_switch(t->run.settings, "log-first-step")))
        return;
    json_object_set_new(t->figures, "train/loss", json_real(t->loss_sum / (double)t->losses));
    json_object_set(t->figures, "train/learning_rate", json_object_get(line, "lr"));
    json_object_set(t->figures, "train/grad_norm", json_object_get(line, "grad_norm"));
    t->loss_sum = 0;
    t->losses = 0;
}

static void replay(ls_tracking *t, const char *path)
{
    FILE *log = fopen(path, "re");
    for (json_t *line; log && (line = json_loadf(log, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line))
        add_line(t, line);
    if (log)
        fclose(log);
}

static void write_id(FILE *file, const void *id)
{
    fprintf(file, "%s\n", (const char *)id);
}

/* It becomes part of paths, so a stored one is read no further than our own characters go. */
static ls_status find_id(char id[ID_SIZE], const char *path)
{
    FILE *file = fopen(path, "re");
    const bool stored = file && fscanf(file, "%47[0-9a-z-]", id) == 1;
    if (file)
        fclose(file);
    if (stored)
        return LS_OK;
    struct timespec now;
    struct tm date;
    clock_gettime(CLOCK_REALTIME, &now);
    const size_t length = strftime(id, ID_SIZE, "%Y%m%d-%H%M%S", gmtime_r(&now.tv_sec, &date));
    snprintf(id + length, ID_SIZE - length, "-%08x", (unsigned)now.tv_nsec ^ (unsigned)getpid() << 10);
    return ls_write_atomically(path, write_id, id);
}

static void hint(const ls_tracked_run *run)
{
    const ls_settings *settings = run->settings;
    if (!ls_is_set(settings, "report-to") &&
        (ls_is_set(settings, "run-name") || ls_is_set(settings, "wandb-entity") ||
         ls_is_set(settings, "wandb-project") || ls_is_set(settings, "logging-dir")))
        run->say(run->listener, "Notice: no tracker is on. For curves, add --report-to tensorboard or --report-to "
                                "wandb, now or after the run has ended.");
}

ls_tracking *ls_tracking_open(ls_tracked_run run)
{
    hint(&run);
    if (!is_wanted(run.settings, &ls_tensorboard) && !is_wanted(run.settings, &ls_wandb))
        return NULL;
    char id[ID_SIZE];
    ls_tracking *t = calloc(1, sizeof *t);
    if ((t ? find_id(id, run.id_path) : LS_OUT_OF_MEMORY()) != LS_OK || !t) {
        warn(&run, "the trackers");
        free(t);
        return NULL;
    }
    const int64_t every = ls_integer(run.settings, "log-every");
    *t = (ls_tracking){run, .every = every ? every : ls_ceil_div(run.total_steps, USUAL_POINTS),
                       .figures = json_object()};
    for (int i = 0; i < TRACKERS; i++) {
        if (!is_wanted(run.settings, trackers[i]))
            continue;
        t->selves[i] = calloc(1, trackers[i]->size);
        check(t, i, t->selves[i] ? trackers[i]->open(t->selves[i], &t->run, id) : LS_OUT_OF_MEMORY());
    }
    replay(t, run.log_path);
    return t;
}

void ls_tracking_add(ls_tracking *t, json_t *line)
{
    if (!t)
        return;
    add_line(t, line);
    for (int i = 0; i < TRACKERS; i++)
        if (t->selves[i] && trackers[i]->poll)
            check(t, i, trackers[i]->poll(t->selves[i]));
}

void ls_tracking_conclude(ls_tracking *t, int64_t step, json_t *scores)
{
    if (!t)
        return;
    add_scores(t, step, scores);
    send_figures(t);
}

/* The figures of a step that was not concluded wait for the resume, which may add to them. */
void ls_tracking_close(ls_tracking *t, bool failed)
{
    if (!t)
        return;
    char why[LS_MESSAGE_SIZE];
    snprintf(why, sizeof why, "%s", ls_error());
    for (int i = 0; i < TRACKERS; i++) {
        if (t->selves[i] && trackers[i]->finish)
            check(t, i, trackers[i]->finish(t->selves[i], failed));
        drop(t, i);
    }
    ls_set_error("%s", why);
    json_decref(t->figures);
    free(t);
}
