/* A failure kept for later: by a builder that is checked once, or by a thread for the one that waits on it. */
#pragma once

#include "base/common.h"

typedef struct ls_first_error {
    ls_status status;
    char message[LS_MESSAGE_SIZE];
} ls_first_error;

/* Keeps `status` with the calling thread's message, unless a failure is already kept. */
void ls_first_error_keep(ls_first_error *error, ls_status status);
ls_status ls_first_error_raise(const ls_first_error *error);
