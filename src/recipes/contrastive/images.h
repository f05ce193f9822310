/* Sets of images, whatever files they came from, and the views of them that a model sees. */
#pragma once

#include "base/files.h"
#include "base/names.h"
#include "lockstep/recipe.h"

enum { IMAGE_CHANNELS = 3, IMAGE_MOST_SIZE = 1024, IMAGE_SMALL_SIZE = 32 };

typedef enum image_style {
    IMAGE_PLAIN,   /* the central square; nothing is drawn */
    IMAGE_CROPPED, /* crop, flip */
    IMAGE_SIMCLR,  /* jitter, grey, blur, crop, flip */
    IMAGE_MOCO,    /* crop, jitter, grey, blur, flip */
} image_style;

/* What a model must know of its images, from the settings and the run's assets. */
typedef struct image_format {
    int64_t size;                      /* a view has size * size rows of IMAGE_CHANNELS */
    int64_t source_size;               /* a file's shorter side is reduced to this when it is read; 0 for never */
    float levels[IMAGE_CHANNELS][256]; /* normalised */
    double crop_area, flip_p, jitter_p, jitter_d, grey_p, blur_p, blur_sigma[2];
} image_format;

typedef struct image_split {
    int64_t count;
    int32_t *labels; /* from 0; NULL for unlabelled data */
    int32_t *places; /* in the store */
} image_split;

typedef struct image_data {
    image_format format;
    int64_t classes;       /* 0 for unlabelled data */
    ls_names *class_names; /* label l has the id l + 1 */
    image_split splits[3]; /* by ls_split; the held-out ones may be empty */
    struct image_store *store;
} image_data;

/* The recipes' `more_settings`: the data's and the augmentation's. The function is a step of their `translate`, which
 * turns --dataset and --dataset_path into --data. */
extern const ls_setting image_settings[];
ls_status image_translate(ls_settings *settings);

/* Finds, checks and reads --data, and fills in the dataset's fingerprint, samples, bytes and summary. `training` is the
 * style that the recipe trains on, which picks the default normalisation. IMAGE_CROPPED stands for a classifier: its
 * data needs labels, and its classes are kept in the assets and number the labels of any later data. */
ls_status image_load(image_data *data, image_style training, const ls_settings *settings, ls_assets *assets,
                     ls_dataset *dataset);
/* For a model without data: the format, and a classifier's classes. Does nothing if `data` has its format. */
ls_status image_read_format(image_data *data, const ls_settings *settings, const ls_assets *assets);
/* For prediction, into a zeroed `data`: a set, a folder or one file. All its images are in splits[LS_TRAIN], in the
 * order of their files, without labels. */
ls_status image_load_new(image_data *data, const image_format *format, const char *path, const ls_settings *settings);
void image_free(image_data *data);

/* For ls_input's callback, on any thread: writes a view of image sample->index of sample->split. The draws depend on
 * what ls_sample_random's do, at sites from IMAGE_FIRST_SITE on. If a file has changed, the tape fails. */
enum { IMAGE_FIRST_SITE = 1 << 16 };
void image_view(const image_data *data, const ls_sample *sample, image_style style, float *rows);

/* Its file's path, with #RECORD after it if the file holds many. */
ls_path image_name(const image_data *data, ls_split split, int64_t index);
