/* Writes a run's checkpoints and its model file while training goes on.
 *
 * A file is first copied to the kernel's cache, and then flushed and renamed. On a CPU it is copied straight from the
 * live weights and moments, so it takes no memory; the next update, which changes those, waits for that part alone. */
#pragma once

#include "engine/mirror.h"

typedef struct ls_saver ls_saver;

/* A file to be. The saver takes over the mirror, whose arrays `contents` lists, and the contents' metadata. */
typedef struct ls_parcel {
    ls_mirror mirror;
    ls_contents contents;
    int64_t step;
    double began; /* when training stopped to make it */
} ls_parcel;

void ls_parcel_free(ls_parcel *parcel);

/* `whole_step` is that of the checkpoint that the run goes on from, or -1; `bytes` is about the size of one. */
ls_status ls_saver_new(ls_saver **out, const char *run, int64_t keep, int64_t whole_step, int64_t bytes);
void ls_saver_free(ls_saver *saver);

/* A failure shows in a later call. The checkpoint counts on what the descriptor `log` holds by now. */
ls_status ls_saver_write_checkpoint(ls_saver *saver, ls_parcel parcel, int log);
/* It appears after any checkpoint that is on its way. */
ls_status ls_saver_write_model(ls_saver *saver, ls_parcel parcel);

/* The rest also take NULL, for a rank that keeps nothing. */

/* Waits until no more is read from the parcels. */
void ls_saver_await_copies(ls_saver *saver);
/* Gives any failure so far, without waiting. */
ls_status ls_saver_check(ls_saver *saver);
/* Waits until all is on the disk. */
ls_status ls_saver_finish(ls_saver *saver);
/* Whether the last is on the disk, and enough time has passed to make its cost a small part of the run. */
bool ls_saver_is_due(ls_saver *saver);
/* The newest checkpoint that is on the disk, or -1. */
int64_t ls_saver_whole_step(ls_saver *saver);
