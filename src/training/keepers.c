/* Hosts need not share a disk. In each folder that --out names somewhere, one process keeps the whole run. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "runs/run_folder.h"
#include "training/trainer.h"

enum { BLOCK_BYTES = 1 << 22 };

/* Exclusive creation is the one thing that a network file system does not answer from its cache. */
static ls_status stand(ls_trainer *t, uint64_t ballot)
{
    LS_TRY(ls_make_folders(t->run.text));
    const int file = open(ls_run_scratch(t->run.text, ballot).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    t->keeps = file >= 0;
    if (t->keeps)
        close(file);
    else if (errno != EEXIST)
        return LS_FAIL(LS_FAILED, "cannot write to the folder %s: %s", t->run.text, strerror(errno));
    return LS_OK;
}

static ls_status claim_first(ls_trainer *t, uint64_t *ballot)
{
    LS_TRY(ls_run_claim(t->run.text, &t->lock));
    t->keeps = true;
    if (t->job.processes->size == 1)
        return LS_OK;
    if (getrandom(ballot, sizeof *ballot, 0) != sizeof *ballot)
        return LS_FAIL(LS_FAILED, "getrandom: %s", strerror(errno));
    return stand(t, *ballot);
}

ls_status ls_elect_keepers(ls_trainer *t)
{
    const ls_transport *processes = t->job.processes;
    uint64_t ballot = 0;
    LS_TRY(ls_agree(processes, ls_leads(t) ? claim_first(t, &ballot) : LS_OK));
    processes->broadcast(processes, &ballot, sizeof ballot, 0);
    if (ls_agree(processes, ls_leads(t) ? LS_OK : stand(t, ballot)) != LS_OK)
        ls_say(t->job.settings, "Notice: not every host keeps a copy of the run: %s.", ls_error());
    const bool copies = t->keeps && !ls_leads(t);
    if (t->keeps)
        unlink(ls_run_scratch(t->run.text, ballot).text);
    LS_TRY(ls_agree(processes, copies ? ls_run_claim(t->run.text, &t->lock) : LS_OK));
    int64_t keepers = t->keeps;
    processes->reduce(processes, &keepers, 1, LS_REDUCE_SUM);
    if (keepers > 1)
        ls_say(t->job.settings, "Copies:  the ranks do not share one disk, so %ld of them each keep the run", keepers);
    return LS_OK;
}

typedef struct delivery {
    const ls_transport *processes;
    const char *run;
    int source;
    bool wanted; /* by this process */
    char *block;
} delivery;

/* A failure on either side is agreed only at the end, so that all make the same calls. */
static ls_status deliver(const delivery *d, const char *path)
{
    const bool sends = d->processes->rank == d->source;
    FILE *from = sends ? fopen(path, "re") : NULL;
    ls_draft draft = {0};
    ls_status status = d->wanted ? ls_draft_open(&draft, path) : LS_OK;
    for (int64_t size = BLOCK_BYTES; size == BLOCK_BYTES;) {
        size = from ? (int64_t)fread(d->block, 1, BLOCK_BYTES, from) : 0;
        if (sends && (!from || ferror(from)))
            status = LS_FAIL(LS_FAILED, "cannot read %s: %s", path, strerror(errno));
        d->processes->broadcast(d->processes, &size, sizeof size, d->source);
        d->processes->broadcast(d->processes, d->block, size, d->source);
        if (draft.file)
            fwrite(d->block, 1, (size_t)size, draft.file);
    }
    if (from)
        fclose(from);
    status = ls_agree(d->processes, status);
    return ls_agree(d->processes, d->wanted ? ls_draft_close(&draft, status) : status);
}

static ls_status deliver_predictions(const delivery *d)
{
    DIR *folder = d->processes->rank == d->source ? opendir(d->run) : NULL;
    ls_status status = LS_OK;
    for (char name[NAME_MAX + 1] = "-"; status == LS_OK && *name;) {
        const struct dirent *entry = NULL;
        while (folder && (entry = readdir(folder)) && !ls_names_predictions(entry->d_name))
            ;
        snprintf(name, sizeof name, "%s", entry ? entry->d_name : "");
        d->processes->broadcast(d->processes, name, sizeof name, d->source);
        status = *name ? deliver(d, ls_path_join(d->run, name).text) : LS_OK;
    }
    if (folder)
        closedir(folder);
    return status;
}

/* The checkpoint comes last. The longer log also serves the older ones, so a cut at any point leaves a run. */
static ls_status deliver_run(const delivery *d, int64_t step)
{
    LS_TRY(ls_agree(d->processes, d->block ? LS_OK : LS_OUT_OF_MEMORY()));
    LS_TRY(deliver(d, ls_path_join(d->run, LS_METRICS_FILE).text));
    LS_TRY(deliver_predictions(d));
    return deliver(d, ls_checkpoint_path(d->run, step).text);
}

/* Hosts that went on apart have the same bytes, unless one of them had a silent fault. */
static ls_status compare_checkpoints(const ls_trainer *t, int64_t step, int source)
{
    uint64_t checksum = t->loaded_checksum;
    t->job.processes->broadcast(t->job.processes, &checksum, sizeof checksum, source);
    if (!t->keeps || t->saved_step < step || checksum == t->loaded_checksum)
        return LS_OK;
    return LS_FAIL(
        LS_BAD_INPUT,
        "the checkpoint of step %ld differs from rank %d's. `verify %s --from 0` on each host shows which is "
        "right; remove the other's folder",
        step, source, t->run.text);
}

ls_status ls_keepers_catch_up(const ls_trainer *t, int64_t *step)
{
    const ls_transport *processes = t->job.processes;
    *step = t->keeps ? t->saved_step : -1;
    processes->reduce(processes, step, 1, LS_REDUCE_MAX);
    const bool behind = t->keeps && t->saved_step < *step;
    int64_t found[] = {behind, t->keeps && !behind ? processes->size - processes->rank : 0};
    processes->reduce(processes, found, LS_COUNT(found), LS_REDUCE_MAX);
    const int source = processes->size - (int)found[1];
    LS_TRY(ls_agree(processes, compare_checkpoints(t, *step, source)));
    if (!found[0])
        return LS_OK;
    LS_TRY(ls_agree(processes, t->keeps ? ls_prepare_folder(t) : LS_OK)); /* the run may have grown longer */
    if (behind)
        ls_run_forget_test(t->run.text);
    ls_arena arena = {0};
    const delivery d = {processes, t->run.text, source, behind, ls_arena_take(&arena, BLOCK_BYTES)};
    ls_say(t->job.settings, "Notice: rank %d has the checkpoint of step %ld, and sends it to the hosts that do not.",
           d.source, *step);
    const ls_status status = deliver_run(&d, *step);
    ls_arena_free(&arena);
    return status;
}
