/* All that the page says of one run. */
#pragma once

#include "report/history.h"
#include "report/timeline.h"

enum { LS_MOST_REPORTED_RUNS = 64 };

/* How a run stands to the earlier one that it agrees with for longest. */
typedef struct ls_kinship {
    int run;            /* that one; -1 for the first run */
    int64_t shared;     /* steps' lines that are the same */
    int64_t step;       /* where they part; 0 if they never do */
    json_t *lines[2];   /* of that step: the earlier run's, and this one's */
    int64_t other_step; /* where the logs differ sooner than that, in a line that is not a step's; or -1 */
} ls_kinship;

typedef struct ls_account {
    const char *folder;
    char name[512]; /* the folder, as it was named */
    char letter[3]; /* A, B, ..., AA */
    int number;
    json_t *record;
    bool in_use, highest_is_best;
    int64_t saved_step; /* or -1 */
    ls_history history;
    ls_timeline timeline;
    ls_kinship kin;
} ls_account;

typedef struct ls_accounts {
    ls_account *runs;
    int count;
} ls_accounts;

/* Changes nothing in the folders. Free the accounts even if this fails. */
ls_status ls_accounts_read(ls_accounts *accounts, const char *const *folders, int count);
void ls_accounts_free(ls_accounts *accounts);

bool ls_is_torch_run(const ls_account *run);
/* 0 if the record does not say. */
int64_t ls_planned_steps(const ls_account *run);
/* A word or two, such as "finished" or "under way". */
const char *ls_run_state(const ls_account *run);
