/* A recipe is a model family: its settings, data, forward pass and prediction. It sees no gradients or workers. */
#ifndef LOCKSTEP_RECIPE_H
#define LOCKSTEP_RECIPE_H

#include <stddef.h>
#include <stdio.h>

#include "lockstep/ops.h"
#include "lockstep/settings.h"

/* Named UTF-8 texts that a model needs beside its weights, such as a vocabulary. They are kept in the run's folder.
 * A run that is evaluated, or that starts from another, finds that run's assets already here. */
typedef struct ls_assets ls_assets;
LS_API ls_status ls_asset_put(ls_assets *assets, const char *name, const char *text);
LS_API const char *ls_asset(const ls_assets *assets, const char *name);
/* The path of what the recipe's `attach` wrote for the run that those assets came from; or NULL. */
LS_API const char *ls_attachment(const ls_assets *assets);
/* Where that run's data last was; or NULL. */
LS_API const char *ls_data_source(const ls_assets *assets);
/* The folder that has the files which the recipe's `publish` gave for that run; empty if there is none. */
LS_API const char *ls_assets_folder(const ls_assets *assets);

/* The asset in which a recipe keeps the fingerprint of its pretrained model. run.json records it as --model. */
#define LS_MODEL_ASSET "model"
/* In training, the assets of the run in --out, if it has a checkpoint and was last given this same --model; or NULL.
 * They can stand in for a model that is gone, since `pretrained` is then called only if the run starts afresh. */
LS_API const ls_assets *ls_resumed_assets(const ls_assets *assets);

typedef struct ls_file {
    const char *name;
    const void *bytes;
    size_t size;
} ls_file;

/* What a recipe's `load` says about its data. All but what is given starts as zero. */
typedef struct ls_dataset {
    uint64_t trained_on;  /* given: in `eval`, the fingerprint of the run's own data */
    uint64_t fingerprint; /* of the content, so that data may move and cannot change unnoticed */
    int64_t samples[3];   /* by ls_split */
    int64_t batch[3];     /* for a held-out split that cannot use --batch */
    int64_t grain;        /* the default for --grain: aim at 200 to 500 rows; 0 means 32 */
    int64_t bytes;        /* the memory that the data takes, which counts against --memory */
    bool in_order;        /* do not shuffle: step t takes the t-th run of --batch samples */
    bool drop_last;       /* leave out an epoch's short last batch */
    /* A sample's count of loss terms; NULL means 1. */
    int64_t (*terms)(const void *self, const ls_sample *sample);
    char summary[256];   /* for the opening lines */
    int64_t eval_epochs; /* the default for --eval-every, in epochs; 0 means 1, and -1 never */
    char next[256];      /* more words for the command that a run suggests at its end, quoted for a shell */
    bool drop_full_last; /* with `drop_last`: leave it out even if it is not short */
    int64_t memory;      /* given: the bytes that this process may use, for data that can be streamed */
    int cores;           /* given: and its cores */
    char remarks[512];   /* whole lines, without the last one's end, that follow the opening ones */
    /* The layers, as in "fc|head", that --init-from starts afresh if their tensors differ, or with `new_head`. */
    const char *head;
    bool new_head;
} ls_dataset;

LS_API uint64_t ls_fingerprint(const void *bytes, size_t size, uint64_t so_far);

/* A line on stderr: from the first rank only, and not under --quiet. */
LS_API void ls_say(const ls_settings *settings, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A trained model, ready to run. */
typedef struct ls_session ls_session;

/* Runs `forward` on samples 0 to samples - 1 and copies the tensor that it returns, `floats` values in all, to `out`.
 * Stateful layers go on from the previous call, unless `restart` is set or the number of samples has changed. */
LS_API ls_status ls_session_run(ls_session *session, int64_t samples, bool restart,
                                ls_tensor *(*forward)(ls_tape *tape, const void *self), const void *self, float *out,
                                int64_t floats);

/* The same for a forward pass that returns ls_rank's result. Where fewer than k items are left, the ids end with -1. */
LS_API ls_status ls_session_rank(ls_session *session, int64_t samples,
                                 ls_tensor *(*forward)(ls_tape *tape, const void *self), const void *self, int64_t k,
                                 int32_t *ids, float *scores);

/* The threshold that goes with the session's weights for one of the ls_label_metrics; NaN for any other name. */
LS_API double ls_session_threshold(const ls_session *session, const char *metric);

/* The callbacks share `self`: `size` bytes that start as zero. */
typedef struct ls_recipe {
    const char *name, *summary;
    const ls_setting *settings;
    size_t size;
    /* Reads the data. Not called for prediction. */
    ls_status (*load)(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data);
    /* Declares the weights and stages. */
    ls_status (*build)(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model);
    /* Optional. */
    ls_status (*predict)(void *self, const ls_settings *settings, ls_session *session, FILE *out);
    void (*release)(void *self);
    /* Before training, evaluating or predicting: turns an upstream tool's settings into the common ones, with ls_set.
     */
    ls_status (*translate)(ls_settings *settings);
    /* Writes, once for each run, what prediction needs and what is too large to be an asset. */
    void (*attach)(FILE *file, const void *self);
    const ls_setting *more_settings; /* a second table, which several recipes may share */
    bool has_models;                 /* its `translate` reads --model as the name of a size */
    /* Writes the first `*given` of a weight's `count` starting values. Any others are drawn from the seed. */
    ls_status (*pretrained)(void *self, const char *name, float *values, int64_t count, int64_t *given);
    /* Further files for the run's folder, such as those that other tools load it by. The list ends with {0}. */
    const ls_file *(*publish)(const void *self);
} ls_recipe;

/* The built-in recipes; the list ends with NULL. */
LS_API const ls_recipe *const *ls_recipes(void);

#endif
