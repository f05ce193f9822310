/* The processes of a run: this one alone, or the ranks that a launcher started. */
#pragma once

#include "base/settings.h"
#include "collectives/heartbeat.h"

/* Joins on the first call. Refuses copies that a launcher started but that cannot reach each other. */
ls_status ls_group_join(const ls_transport **out);
/* Takes up --rank-timeout, before joining or after. `settings` may be NULL. */
void ls_group_heed(const ls_settings *settings);
/* Waits for the other processes to leave too. */
void ls_group_leave(void);
/* Of one that has joined. */
ls_process_name ls_name_process(int process);
const ls_transport *ls_group_alone(void);
/* Whether this thread should speak for the run. */
bool ls_group_leads(void);
/* The calling thread never will. */
void ls_group_follow(void);
/* NULL if MPI can be loaded here, or else why not. */
const char *ls_mpi_obstacle(void);

/* Returns LS_OK only if every rank passed it; otherwise all get the first failing rank's status and message. */
ls_status ls_agree(const ls_transport *group, ls_status status);

/* The ranks that give the same key, and this one's place among them. */
typedef struct ls_alike {
    int count, index;
} ls_alike;

ls_alike ls_find_alike(const ls_transport *group, uint64_t key);
