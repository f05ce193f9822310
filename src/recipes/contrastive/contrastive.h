/* SimCLR, MoCo and their supervised baseline: docs/contrastive.md. */
#pragma once

#include "lockstep/contrast.h"
#include "recipes/contrastive/images.h"
#include "recipes/contrastive/resnet.h"

typedef enum contrastive_method { CONTRASTIVE_SIMCLR, CONTRASTIVE_MOCO, CONTRASTIVE_SUPERVISED } contrastive_method;

enum { CONTRASTIVE_PLAIN_GRAIN = 16 }; /* images, outside training */

/* A ResNet and its head, which uses some of these layers. */
typedef struct contrastive_encoder {
    resnet net;
    ls_dense hidden, output;
    const ls_batch_norm_layer *hidden_norm, *output_norm;
} contrastive_encoder;

/* The training images that held-out ones are classified by. */
typedef struct contrastive_scoring {
    int32_t *images, *labels;
    int64_t count, neighbours;
    float temperature;
    const ls_shared *features, *directions;
    ls_dense probe;
    int own, knn, linear, linear_top5; /* metrics; `own` is a supervised head's, or 0 */
} contrastive_scoring;

typedef struct contrastive {
    image_data data;
    contrastive_method method;
    float temperature;
    contrastive_encoder encoder, key_encoder;
    const ls_nt_xent_layer *nt_xent;
    const ls_shared *keys, *queue;
    bool scored; /* it has labels and held-out images */
    contrastive_scoring scoring;
    image_data gallery; /* where `predict` looks for neighbours */
    const ls_shared *gallery_directions;
} contrastive;

/* settings.c */
extern const ls_setting simclr_settings[], moco_settings[];
ls_status contrastive_translate(ls_settings *settings);
contrastive_method contrastive_method_of(const ls_settings *settings);

/* sizes.c: for a new run, fits the default batch, queue and warm-up to the data, and refuses sizes that cannot work. */
ls_status contrastive_fit_sizes(ls_settings *settings, ls_dataset *data, bool scored);

/* training.c */
image_style contrastive_style(contrastive_method method);
/* The weights, and the stages of a step. */
void contrastive_add_training(contrastive *c, const ls_settings *settings, ls_model *model);
/* The encoder's features of the views that `fill` writes. */
ls_tensor *contrastive_features(ls_tape *tape, const contrastive *c,
                                void (*fill)(const void *self, const ls_sample *sample, float *rows));
void contrastive_fill_label(const void *self, const ls_sample *sample, int32_t *label);

/* scores.c: the phases of k-NN and the linear probe. */
ls_status contrastive_add_scores(contrastive *c, const ls_settings *settings, ls_model *model);

/* predict.c */
/* For the command that a run suggests at its end. */
void contrastive_suggest_images(ls_dataset *data, const ls_settings *settings);
/* Reads the images that neighbours are sought among, if any are, and adds the phase that encodes them. */
ls_status contrastive_add_gallery(contrastive *c, const ls_settings *settings, const ls_assets *assets,
                                  ls_model *model);
ls_status contrastive_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out);
