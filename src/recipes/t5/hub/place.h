/* A model's files: in a folder, or in Hugging Face's cache, which gets what it lacks from the hub. */
#pragma once

#include "recipes/t5/hub/cache.h"

#define T5_CONFIG_FILE "config.json"
#define T5_TOKENIZER_FILE "tokenizer_config.json"
#define T5_PIECES_FILE "spiece.model"
#define T5_FAST_TOKENIZER_FILE "tokenizer.json"
#define T5_WEIGHTS_FILE "model.safetensors"
#define T5_INDEX_FILE "model.safetensors.index.json"

typedef struct t5_place {
    const ls_settings *settings;
    const char *name; /* as it was given */
    ls_path folder;
    bool on_hub;
    t5_cache cache;
    bool is_cached;   /* its weights and tokenizer were there at the start */
    bool stays_local; /* nothing is to be downloaded */
    bool lacking;     /* it has failed for want of something that is not on this machine */
} t5_place;

typedef enum t5_need {
    T5_NEEDED,
    T5_IF_HANDY, /* a cache that holds the model is taken to hold this too, if there is one */
    T5_IF_LOCAL,
} t5_need;

ls_status t5_place_open(t5_place *place, const ls_settings *settings, const char *name, bool stays_local);
/* The path is empty if the model has no such file. */
ls_status t5_place_find(ls_path *out, t5_place *place, const char *file, t5_need need);

/* Reads every number as a real, since tokenizers' files hold integers of 100 bits. */
ls_status t5_json_parse(json_t **out, const char *text, size_t size, const char *path);
/* NULL if the model has no such file. */
ls_status t5_place_json(json_t **out, ls_path *path, t5_place *place, const char *file, t5_need need);
