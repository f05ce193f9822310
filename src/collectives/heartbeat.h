/* Finds a rank that is dead, stopped or cut off. A thread of each process beats whatever the others are busy with, so
 * a slow rank is never taken for a lost one. It prints who is lost, tells the others, and calls ls_when_stuck. */
#pragma once

#include "base/common.h"
#include "collectives/transport.h"
#include "collectives/watchdog.h"

typedef struct ls_heartbeat ls_heartbeat;

/* "rank 2 on gamma" */
typedef struct ls_process_name {
    char text[160];
} ls_process_name;

ls_process_name ls_name_greeter(const ls_greeting *greetings, int process);

/* `watchdog` is the heartbeat's until it stops. `patience` is the seconds of silence after which a rank is lost. */
ls_status ls_heartbeat_start(ls_heartbeat **out, const ls_connection *connection, ls_watchdog *watchdog,
                             double patience);

/* These take NULL, and do nothing. */
void ls_heartbeat_allow(ls_heartbeat *heart, double patience);
/* This process will begin no more collectives. If another does, it would wait for ever, so the job ends with `cause`.
 */
void ls_heartbeat_leave(ls_heartbeat *heart, const char *cause);
/* Once all have left. */
void ls_heartbeat_stop(ls_heartbeat *heart);
