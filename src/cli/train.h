/* The `train` command, once its settings are read. */
#pragma once

#include <signal.h>

#include "lockstep/run.h"

/* train.c */
ls_status ls_train_command(ls_settings *settings, int *exit_code);
/* One attempt, in this process, once the signals are caught. */
ls_status ls_train_attempt(ls_result **out, const ls_settings *settings, int *exit_code);

/* restarts.c: attempts in child processes, until one ends well or no further one could. */
ls_status ls_supervise(ls_settings *settings, int *exit_code);

/* signals.c */
typedef struct ls_signals {
    sigset_t stopping; /* those that now save and stop */
    struct sigaction before[6];
} ls_signals;

void ls_catch_signals(ls_signals *signals);
void ls_restore_signals(const ls_signals *signals);
_Noreturn void ls_die_of(int signal);

/* hung_cards.c: in between, a card that does not answer for --exchange-timeout ends the process. */
void ls_start_watching_cards(const ls_settings *settings);
void ls_stop_watching_cards(void);
