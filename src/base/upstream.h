/* Another tool's keys, which are of three sorts. One with `choices`, unless it is an LS_CHOICE, is accepted only at
 * those values, and its `help` says why. One with only `help` is translated. The rest have no effect. */
#pragma once

#include "base/settings.h"

/* Gives our setting a value as strongly as their key was given, so that a flag still beats a file. */
ls_status ls_derive(ls_settings *settings, const char *ours, const char *value, const char *theirs);
ls_status ls_derive_number(ls_settings *settings, const char *ours, double value, const char *theirs);

typedef struct ls_idle_keys {
    char text[2048]; /* as they were typed, with commas between */
} ls_idle_keys;

/* Refuses a key of the first sort at another value, and lists those of the third that were given. */
ls_status ls_check_upstream_keys(ls_idle_keys *idle, const ls_settings *settings);

/* Fails with the setting as the user gave it, and then the reason. */
#define LS_REFUSE(settings, name, reason)                                                                              \
    LS_FAIL(LS_BAD_INPUT, "%s: %s", ls_settings_entry(settings, name)->origin, reason)
