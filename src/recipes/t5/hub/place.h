/* A model's files: in a folder, or in Hugging Face's cache, which gets what it lacks from the hub. */
#pragma once

#include "base/files.h"
#include "lockstep/recipe.h"

typedef struct t5_place {
    const ls_settings *settings;
    const char *name; /* as it was given */
    ls_path folder;
    bool stays_local;                 /* nothing is to be downloaded */
    bool lacking;                     /* the last failure was for want of something that is not on this machine */
    struct t5_repository *repository; /* NULL for a plain folder */
} t5_place;

typedef enum t5_need {
    T5_NEEDED,
    T5_IF_HANDY, /* a cache that holds the model is taken to hold this too, if there is one */
    T5_IF_LOCAL,
} t5_need;

/* Close it even if this fails. */
ls_status t5_place_open(t5_place *place, const ls_settings *settings, const char *name, bool stays_local);
void t5_place_close(t5_place *place);
/* The path is empty if the model has no such file. */
ls_status t5_place_find(ls_path *out, t5_place *place, const char *file, t5_need need);
/* Whether the model has it, without downloading it. */
bool t5_place_has(t5_place *place, const char *file);

/* Reads every number as a real, since tokenizers' files hold integers of 100 bits. */
ls_status t5_json_parse(json_t **out, const char *text, size_t size, const char *path);
/* NULL if the model has no such file. */
ls_status t5_place_json(json_t **out, ls_path *path, t5_place *place, const char *file, t5_need need);
