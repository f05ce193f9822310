/* The `train` command, once its settings are read. */
#pragma once

#include "lockstep/run.h"

/* train.c */
ls_status ls_train_command(ls_settings *settings, int *exit_code);

/* signals.c */
ls_status ls_train_until_signal(ls_result **out, const ls_settings *settings);
