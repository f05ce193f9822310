/* run.json: the experiment's resolved values, which say whether two runs are the same. */
#pragma once

#include <stdio.h>

#include "base/settings.h"

enum {
    LS_FORMAT_VERSION = 1,   /* of the folder's files */
    LS_NUMERICS_VERSION = 1, /* rises with any change that moves a fingerprint */
};

/* Takes over `resolved`: values that replace the settings of the same name. NULL when out of memory. */
json_t *ls_record_new(const ls_settings *settings, json_t *resolved, uint64_t data_fingerprint);
ls_status ls_record_read(json_t **out, const char *run);
json_t *ls_record_setting(const json_t *record, const char *name);

/* Prints a line for each difference, apart from the setting `ignored`, and returns their count. */
int ls_record_differences(const json_t *a, const json_t *b, const char *ignored, FILE *out);
/* Prints how the machines and libraries of two runs of lockstep.torch differ, if they do. */
void ls_record_environments(const json_t *a, const json_t *b, FILE *out);
